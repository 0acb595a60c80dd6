"""The order in which the sweeper takes rows, and what it does with those that fail."""

import threading
from types import SimpleNamespace

import pytest
from django.db import transaction

from sessions_app.lifecycle import sweeping
from tests.support.waiting import until

pytestmark = pytest.mark.django_db(transaction=True)


def idle():
    return not any(thread.name == "sweeper" for thread in threading.enumerate())


def look(sweeper, rows, step):
    with sweeper.taking_over():
        sweeping.for_each("test", rows, step)


def test_a_long_group_takes_turns_with_a_short_one(monkeypatch):
    monkeypatch.setattr(sweeping, "THREADS", 1)
    done = []

    look(sweeping.Sweeper(), [("long", 1), ("long", 2), ("short", 3)], lambda _, n: done.append(n))

    until(idle)
    assert done == [1, 3, 2]


def test_slow_work_after_a_commit_holds_up_only_its_group():
    sweeper, done, go_on = sweeping.Sweeper(), [], threading.Event()

    def step(group, key):
        done.append(key)
        if key == 1:
            transaction.on_commit(go_on.wait)

    look(sweeper, [("slow", 1), ("slow", 2)], step)
    until(lambda: done)
    look(sweeper, [("slow", 2), ("other", 3)], step)
    try:
        until(lambda: len(done) > 1)
        assert done == [1, 3]
    finally:
        go_on.set()
    until(idle)
    assert done == [1, 3, 2]


def test_a_row_that_fails_is_retried_ever_less_often(monkeypatch, caplog):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(sweeping, "time", clock)
    sweeper, tried = sweeping.Sweeper(), []

    def step(group, key):
        tried.append(clock.now)
        raise ValueError("broken")

    for clock.now in range(130):
        look(sweeper, [("tree", 1)], step)
        until(idle)

    assert tried == [0, 1, 3, 7, 15, 31, 63, 123]
    assert caplog.text.count("ValueError: broken") == 3  # Once a minute.

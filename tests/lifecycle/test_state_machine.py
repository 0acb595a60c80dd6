"""Whatever people, models and runners do to a tree, in whatever order, the promises hold.

`make walk` tries many more walks.
"""

import logging
import os
from collections import Counter

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.internal.conjecture.providers import HypothesisProvider
from hypothesis.stateful import run_state_machine_as_test

from runners.harnesses import retry
from sessions_app.lifecycle import inputs, phases, task_results
from sessions_app.runs import results
from tests.lifecycle.machine import Engine, with_only
from tests.lifecycle.promises import BrokenPromise
from tests.lifecycle.runners import paused_model
from tests.support.api import text_of
from tests.support.stepping import bring_runner_online

pytestmark = pytest.mark.django_db(transaction=True)

WALKS = int(os.environ.get("OMNIGENT_TEST_WALKS", 7))
SEED = int(os.environ.get("OMNIGENT_TEST_SEED", 1))
SHRINK = "OMNIGENT_TEST_SHRINK" in os.environ  # It can take five minutes.


@pytest.fixture
def walk(monkeypatch, caplog, settings):
    """Runs the machine, and gives how often it met each situation."""
    settings.LEASE_SECONDS = 3600
    bring_runner_online()
    monkeypatch.setattr(retry, "harness_for", lambda executor: paused_model)
    # Hypothesis also draws constants from whichever modules other tests happen to have imported.
    monkeypatch.setattr(HypothesisProvider, "_maybe_draw_constant", lambda *_, **__: None)

    def errors():
        found = [each for each in caplog.records if each.levelno >= logging.ERROR]
        return [logging.Formatter().format(each) for each in found]

    def run(walks, kind=Engine, salt=SEED):
        seen = Counter()

        @seed(SEED)
        def machine():
            caplog.clear()
            return kind(errors, seen, salt)

        run_state_machine_as_test(machine, settings=_settings(walks))
        return seen

    return run


def _settings(walks):
    return settings(
        max_examples=walks,
        stateful_step_count=30,
        phases=[Phase.generate, *([Phase.shrink] if SHRINK else [])],
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )


def test_the_promises_hold(walk):
    seen = walk(WALKS)

    print(*(f"{name}: {times}" for name, times in sorted(seen.items())), sep="\n")
    assert seen["tasks completed"]
    assert seen["causes followed"]


@pytest.mark.parametrize(
    ("act", "situation"),
    [
        ("set_a_budget", "outcome over_budget"),
        ("lose_a_runner", "runners lost in a model call"),
        ("lose_a_runner", "lost on the critical path"),
        ("set_a_budget", "paused on the critical path"),
        ("steer", "steers"),
        ("end_some_work", "tasks cancelled"),
        ("accept", "questions answered by a parent"),
        ("accept", "results of several answers"),
    ],
)
@pytest.mark.long
def test_the_promises_hold_in(walk, act, situation):
    """A few free walks can miss a situation, so these go on until they have met it."""
    assert any(walk(1, with_only(act), salt)[situation] for salt in range(100))


def test_the_promises_hold_for_runs_in_a_session_that_also_gets_messages(walk):
    wanted, seen = {"runs completed", "runs cancelled", "runs timed_out"}, Counter()
    for salt in range(100):
        seen += walk(1, with_only("use_runs"), salt)
        if wanted <= seen.keys():
            break
    assert wanted <= seen.keys()


@pytest.mark.long
def test_it_fails_if_a_runs_result_is_given_twice(walk, monkeypatch):
    def twice(run, real=results.run_object):
        shown = real(run)
        return shown | {"output_text": shown["output_text"] and shown["output_text"] * 2}

    monkeypatch.setattr(results, "run_object", twice)

    with pytest.raises(BrokenPromise, match="the lead's final answer, once"):
        walk(50, with_only("use_runs"))


def _last_words(task, child):
    return text_of(child.items.filter(type="message", data__role="assistant").last().data), ""


def test_it_fails_if_a_result_is_whatever_the_childs_last_turn_said(walk, monkeypatch):
    """In that design a task waits for every message to its child, also a person's."""
    for kind in inputs.FROM_PEOPLE:
        monkeypatch.setitem(inputs.RULES, kind, inputs.RULES[inputs.Kind.INSTRUCTION])
    monkeypatch.setattr(task_results, "final_result", _last_words)

    promises = "holds back a child's finished answer|is no result|is in the task's result"
    with pytest.raises(BrokenPromise, match=promises):
        walk(50, with_only("message_a_child_at_work"))  # It stops at the first broken promise.


@pytest.mark.long
def test_it_fails_if_the_timeline_has_only_times_to_go_by(walk, monkeypatch):
    monkeypatch.setattr(phases, "_cause", lambda tree: None)

    with pytest.raises(BrokenPromise, match="The path follows causes"):
        walk(50, with_only("work"))

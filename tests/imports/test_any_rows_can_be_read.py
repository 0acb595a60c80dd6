"""Damaged transcripts: whatever a row holds, the import goes on and stores only sound items."""

import io
import json
import os
import random
from functools import partial
from pathlib import Path

import pytest
from django.contrib.auth.models import User

from omnigent.core.text import clean
from sessions_app import content
from sessions_app.imports import discovery
from sessions_app.imports.discovery import Source
from sessions_app.imports.trees import import_all
from sessions_app.models import Item, Usage
from tests.support.transcripts import SAMPLES, claude, files_in, lines, tool_use

pytestmark = pytest.mark.django_db

ODD = [None, True, -1, 10**40, float("nan"), "", "\0\ud800", "x" * 5000, [], [[]], {}, {"type": []}]
ODD += ["0001-01-01T00:00:00+23:59", "2999-12-31T23:59:59-23:59", "user", [{"text": 1}, None]]


def run(user, files):
    found = discovery.from_sources(
        [Source(Path(name), len(data), partial(io.BytesIO, data)) for name, data in files.items()]
    )
    return import_all(user, found) if found.transcripts else []


def damaged(value, dice):
    if dice.random() < 0.04:
        return dice.choice(ODD)
    if isinstance(value, dict):
        return {key: damaged(each, dice) for key, each in value.items() if dice.random() > 0.02}
    return [damaged(each, dice) for each in value] if isinstance(value, list) else value


def scrambled(data, dice):
    rows = [json.dumps(damaged(json.loads(line), dice)).encode() for line in data.splitlines()]
    for _ in range(len(rows) // 10):
        row = dice.choice(rows)
        rows.insert(dice.randrange(1, len(rows)), dice.choice([row, row[:40], dice.randbytes(9)]))
    return b"\n".join(rows)


@pytest.mark.parametrize("seed", range(int(os.environ.get("FUZZ_SEEDS", "15"))))
def test_damaged_samples_import_and_a_repeat_adds_nothing(seed):
    dice, user = random.Random(seed), User.objects.create(username="someone")
    files = {name: scrambled(data, dice) for name, data in files_in(SAMPLES).items()}

    added = sum(each.items_added for each in run(user, files))

    assert added == Item.objects.count() > 0
    for item in Item.objects.all():
        content.item_data(item.type, item.data)
        assert item.data == clean(item.data)
    calls = Usage.objects.count()
    assert sum(each.items_added for each in run(user, files)) == 0
    assert Usage.objects.count() == calls


def test_no_nesting_and_no_length_stops_an_import(monkeypatch):
    monkeypatch.setattr(discovery, "MAX_LINE", 5000)
    row = lines(claude("assistant", [tool_use("a", "Read", path="HERE")]) | {"uuid": None})
    deep = (row.replace(b'"HERE"', b"[" * depth + b"]" * depth) for depth in range(800, 1100))
    ends = lines(claude("user", "x" * 9000), claude("user", "The end."))

    (done,) = run(User.objects.create(username="someone"), {"a.jsonl": b"".join(deep) + ends})

    assert done.title == "The end."
    assert done.skipped_rows["overlong line"] == 1
    assert done.items_added + done.skipped_rows.total() == 302


@pytest.mark.django_db(transaction=True)
def test_a_conversation_past_a_limit_does_not_hold_up_the_others(settings):
    settings.MAX_SESSIONS = 2
    found = discovery.from_paths([SAMPLES])

    done = import_all(User.objects.create(username="someone"), found)

    assert [each.source for each in done] == ["codex", "codex"]
    (why,) = found.refused.values()
    assert "only in part. The limit max_sessions (2)" in why

"""Watches a walk of the state machine from outside, and checks the timeline against what it saw."""

import time
from itertools import pairwise
from typing import NamedTuple

import pytest

from sessions_app.models import Turn
from sessions_app.web.critical_path import critical_path
from sessions_app.web.spans import Recording, periods
from tests.lifecycle.promises import require
from tests.lifecycle.runners import IN_MODEL_CALL, IN_TOOL

TRUE_KINDS = {
    "queued": {"queued"},
    "paused": {"paused"},
    "parked": {"person", "children", "tool"},
    "running": {"server", "tool", "model", "lost"},
    IN_MODEL_CALL: {"model", "lost"},
    IN_TOOL: {"tool", "lost"},
}


class Look(NamedTuple):
    at: float
    doing: dict  # By open turn: its state, or the place where its runner is.
    mover: str | None  # The turn whose runner made the move before it.


class Stopwatch:
    def __init__(self, root_id):
        self.root_id, self.looks = root_id, []
        self.turns = Turn.objects.filter(session__root=root_id)

    def look(self, runs, mover):
        doing = dict(self.turns.filter(finished_at=None).values_list("id", "state"))
        for run in runs:
            if doing.get(run.turn_id) == "running" and not run.lost and run.place in TRUE_KINDS:
                doing[run.turn_id] = run.place
        self.looks.append(Look(time.time(), doing, mover and mover.turn_id))

    def check(self):
        """Returns the situations that it met on the critical path."""
        spans = Recording(self.root_id).spans
        path, kept = critical_path(spans), set(self.turns.values_list("id", flat=True))
        elapsed = sum(end - start for start, end in periods(spans))
        require(all(a.end <= b.start for a, b in pairwise(path)), "The path's parts do not overlap")
        total = sum(part.seconds for part in path)
        require(total == pytest.approx(elapsed, abs=1e-4), "The parts add up", total, elapsed)
        for look in self.looks:
            self._check_moment(look, path, kept)
        met = [f"{part.kind} on the critical path" for part in path]
        for before, look in pairwise(self.looks):
            if look.mover in kept:
                met += self._check_causes(before, look, path)
        return met

    def _check_moment(self, look, path, kept):
        part = next((part for part in path if part.start <= look.at < part.end), None)
        require(part or not kept & look.doing.keys(), "The path covers all working time", look)
        if part and part.turn_id:
            doing = look.doing.get(part.turn_id)
            truthful = part.kind in TRUE_KINDS.get(doing, ())
            require(truthful, "A part says what its turn was doing", part, doing)

    def _check_causes(self, before, look, path):
        """If a runner's move started or woke a turn on the path, the path comes from there."""
        for earlier, part in pairwise(path):
            was_asleep = before.doing.get(part.turn_id, "parked") == "parked"
            if part.kind == "queued" and before.at < part.start < look.at and was_asleep:
                require(earlier.turn_id == look.mover, "The path follows causes", earlier, part)
                yield "causes followed"

"""What each session of a tree did and waited for, as spans of time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise
from typing import Any, NamedTuple

from django.utils import timezone

from sessions_app.lifecycle import phases
from sessions_app.models import Call, Dispatch, Elicitation, Outcome, Turn, Usage

# A phase that is one wait from its start to its end has the same name here and in `Turn.phases`.
KINDS = {
    "model": "Model call",
    "tool": "Tool call",
    "server": "Server work",
    "person": "Waiting for a person",
    "children": "Waiting for children",
    "slot": "Waiting for a slot",
    "queued": "Waiting for a runner",
    "paused": "Waiting for budget",
    phases.BACKOFF: "Waiting to retry",
    phases.RATE_LIMIT: "Waiting for a rate limit",
    "lost": "Lost in a crash or restart",
}


@dataclass(slots=True)
class Span:
    session_id: str
    kind: str
    start: float
    end: float
    label: str = ""
    cost: float | None = None
    turn_id: str | None = None
    started_by: str | None = None  # On a turn's first span: the turn that caused it.
    ended_by: str | None = None  # On a wait: the turn that ended it.

    @property
    def seconds(self) -> float:
        return self.end - self.start


class Charge(NamedTuple):
    """What one model call used."""

    session_id: str
    at: float
    tokens: int
    cost: float | None


class Recording:
    """The spans of a tree. A turn's spans follow each other without gaps. What is open ends now."""

    def __init__(self, root_id: str) -> None:
        self._root_id, self._now = root_id, timezone.now().timestamp()
        self.spans: list[Span] = []
        self.charges: list[Charge] = []
        self.objectives: dict[str, str] = {}  # By child, where its title says nothing.
        self._steps: dict[str | None, list[Span]] = defaultdict(list)  # By turn. They may overlap.
        self._waits: dict[str | None, list[Span]] = defaultdict(list)
        self._load_model_calls()
        self._load_tool_calls(self._load_elicitations(), self._load_tasks())
        self._load_turns()
        # Held messages and imported model calls belong to no turn.
        self.spans += self._waits[None]
        self.spans += (step for steps in self._steps.values() for step in steps)

    def _at(self, moment: datetime | None) -> float:
        return moment.timestamp() if moment else self._now

    def _load_model_calls(self) -> None:
        rows = Usage.objects.filter(root_id=self._root_id).values_list(
            *("session_id", "response_id", "model", "started_at", "finished_at"),
            *("input_tokens", "output_tokens", "cost_usd"),
        )
        for session_id, turn_id, model, start, end, read, written, cost in rows:
            self.charges.append(Charge(session_id, self._at(start), read + written, cost))
            span = Span(session_id, "model", self._at(start), self._at(end), model, cost)
            self._steps[turn_id].append(span)

    def _load_elicitations(self) -> dict[str | None, list[Span]]:
        """Returns each call's waits for a person, in order."""
        asked = Elicitation.objects.filter(session__root_id=self._root_id).order_by("id")
        rows = asked.exclude(kind=Elicitation.Kind.DECISION).values_list(
            "session_id", "turn_id", "call_id", "kind", "created_at", "resolved_at"
        )
        by_call: dict[str | None, list[Span]] = defaultdict(list)
        for session_id, turn_id, call_id, kind, start, end in rows:
            span = Span(session_id, "person", self._at(start), self._at(end), kind)
            self._waits[turn_id].append(span)
            by_call[call_id].append(span)
        return by_call

    def _load_tasks(self) -> set[str]:
        """Returns the ids of the calls that block on a child."""
        tasks = Dispatch.objects.filter(parent__root_id=self._root_id, turn=None).order_by("id")
        rows = tasks.values_list(
            *("parent_id", "child_id", "call_id", "call__turn", "form", "agent_name"),
            *("created_at", "started_at", "settled_at", "objective"),
            named=True,
        )
        blocking = set()
        for task in rows:
            created, end = self._at(task.created_at), self._at(task.settled_at)
            wait = Span(task.parent_id, "children", created, end, task.agent_name)
            if task.form in Dispatch.BLOCKING:
                blocking.add(task.call_id)
                self._waits[task.call__turn].append(wait)
            if task.form != Dispatch.Form.SEND:
                self.objectives.setdefault(task.child_id, task.objective)
            slot = Span(
                task.child_id, "slot", created, self._at(task.started_at or task.settled_at)
            )
            self.spans += (span for span in (wait, slot) if span.seconds > 0)
        return blocking

    def _load_tool_calls(self, asked: dict[str | None, list[Span]], blocking: set[str]) -> None:
        rows = Call.objects.filter(turn__session__root_id=self._root_id).values_list(
            "id", "turn__session_id", "turn_id", "name", "state", "created_at", "finished_at"
        )
        for key, session_id, turn_id, name, state, created, finished in rows:
            if key not in blocking:
                span = Span(session_id, "tool", self._at(created), self._at(finished), name)
                self._waits[turn_id].append(span)  # It may wait for a parent or an API client.
                for wait in asked[key]:  # It may have run before it, as when its result is held.
                    self._steps[turn_id].append(replace(span, end=wait.start))
                    span = replace(span, start=wait.end)
                if state != Call.State.WAITING:
                    self._steps[turn_id].append(span)

    def _load_turns(self) -> None:
        rows = Turn.objects.filter(session__root_id=self._root_id).values_list(
            *("id", "session_id", "state", "outcome", "error", "phases"),
            *("created_at", "started_at", "finished_at"),
            named=True,
        )
        for turn in rows:
            spans = [replace(span, turn_id=turn.id) for span in self._spans_of(turn)]
            if spans and turn.phases:
                spans[0].started_by = turn.phases[0][2]
            self.spans += spans

    def _spans_of(self, turn: Any) -> Iterator[Span]:
        steps, waits = self._steps.pop(turn.id, []), self._waits[turn.id]
        recorded = turn.phases
        if not recorded:  # An older release stored neither its waits nor their causes.
            recorded = [[Turn.State.QUEUED, self._at(turn.created_at), None]]
            recorded += [[Turn.State.RUNNING, self._at(turn.started_at or turn.finished_at), None]]
            steps += [wait for wait in waits if wait.kind != "tool"]
        if turn.state in Turn.OPEN or not turn.phases:
            recorded = [*recorded, [turn.state, self._at(turn.finished_at), None]]
        reached = recorded[0][1]
        for (kind, *_), (next_kind, end, cause) in pairwise(recorded):
            if end <= reached:  # Two moves in one transaction, or clocks that differ.
                continue
            phase, reached = Span(turn.session_id, kind, reached, end), end
            if kind == Turn.State.RUNNING:
                yield from _split_running(phase, steps, _unstored_work(turn, next_kind))
            elif kind == Turn.State.PARKED:
                *earlier, last = _split(replace(phase, kind="server"), waits)
                yield from (*earlier, replace(last, ended_by=cause))
            else:
                yield phase


def _unstored_work(turn: Any, next_kind: str) -> tuple[str, str]:
    """The kind and label of the time between a turn's last stored step and its next phase."""
    if next_kind == Turn.State.RUNNING:
        return "model", "in progress"
    if next_kind == phases.BACKOFF:
        return "model", "failed"
    is_over = next_kind in (Turn.State.FAILED, Turn.State.CANCELLED)
    if next_kind == Turn.State.QUEUED or (
        is_over and (turn.error or {}).get("code") == "runner_lost"
    ):
        return "lost", ""
    if is_over and turn.outcome in (Outcome.FAILED, Outcome.CANCELLED):
        return "model", turn.outcome
    return "server", ""


def _split_running(phase: Span, steps: list[Span], unstored: tuple[str, str]) -> list[Span]:
    kind, label = unstored
    # A tool call that outlasts the phase was waiting, or was cut off by a crash.
    done = [step for step in steps if step.kind == "model" or step.end <= phase.end]
    if kind == "lost":
        done = [step for step in done if step.end < phase.end]
    spans = _split(replace(phase, kind="server"), done)
    if spans[-1].kind == "server":
        spans[-1].kind, spans[-1].label = kind, label
    return spans


def _split(phase: Span, steps: list[Span]) -> list[Span]:
    """Divides a phase among its steps. Of parallel steps, the one that ended last counts."""

    def rank(step: Span) -> tuple[float, float, bool]:
        return min(step.end, phase.end), -step.end, step.kind == "person"

    parts, moment = [], phase.end
    inside = (step for step in steps if step.start < phase.end and step.end > phase.start)
    for step in sorted(inside, key=rank, reverse=True):
        start, end = max(step.start, phase.start), min(step.end, moment)
        if start < end:
            parts += [replace(phase, start=end, end=moment), replace(step, start=start, end=end)]
            moment = start
    parts.append(replace(phase, end=moment))
    return [part for part in reversed(parts) if part.seconds > 0]


def periods(spans: Iterable[Span], gap: float = 0) -> list[tuple[float, float]]:
    """The periods that the spans cover. Those at most `gap` seconds apart are joined."""
    found: list[tuple[float, float]] = []
    for span in sorted(spans, key=lambda span: span.start):
        if found and span.start <= found[-1][1] + gap:
            found[-1] = found[-1][0], max(found[-1][1], span.end)
        else:
            found.append((span.start, span.end))
    return found

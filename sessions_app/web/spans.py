"""What each session of a tree did when, and which of those steps the whole had to wait for."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from django.utils import timezone

from sessions_app.models import Call, Dispatch, Elicitation, Turn, Usage

SLACK = 0.02  # Rows of one transaction are stamped this many seconds apart, at most.


@dataclass(slots=True)
class Span:
    session_id: str
    kind: str  # model, tool, person, queue or children
    start: float
    end: float
    label: str = ""
    child_id: str | None = None
    tokens: int = 0
    cost: float | None = None
    critical: bool = False

    @property
    def seconds(self) -> float:
        return self.end - self.start


class Recorded:
    """The spans of a tree. What is still open ends now."""

    def __init__(self, root_id: str) -> None:
        self._root_id, self._now = root_id, timezone.now()
        self._reached: dict[str, float] = defaultdict(float)  # By turn: where its last step ends.
        self._answered: dict[str | None, float] = {}  # By call: when a person let it go on.
        sources = self._people, self._models, self._tools, self._children, self._turns
        self.spans = [span for source in sources for span in source() if span.seconds >= 0]

    def _at(self, moment: datetime | None) -> float:
        return (moment or self._now).timestamp()

    def _reach(self, turn_id: str, moment: datetime | None) -> float:
        self._reached[turn_id] = max(self._reached[turn_id], self._at(moment))
        return self._at(moment)

    def _people(self) -> Iterator[Span]:
        asked = Elicitation.objects.filter(session__root_id=self._root_id).order_by("id")
        for each in asked.defer("params", "audience", "content"):
            end = self._answered[each.call_id] = self._reach(str(each.turn_id), each.resolved_at)
            yield Span(each.session_id, "person", self._at(each.created_at), end, each.kind)

    def _models(self) -> Iterator[Span]:
        rows = Usage.objects.filter(root_id=self._root_id).values_list(
            *("session_id", "response_id", "model", "started_at", "finished_at"),
            *("input_tokens", "output_tokens", "cost_usd"),
        )
        for session_id, turn_id, model, start, end, read, written, cost in rows:
            times = self._at(start), self._reach(turn_id, end)
            yield Span(session_id, "model", *times, model, tokens=read + written, cost=cost)

    def _tools(self) -> Iterator[Span]:
        rows = Call.objects.filter(turn__session__root_id=self._root_id).values_list(
            "id", "turn__session_id", "turn_id", "name", "created_at", "finished_at", "dispatches"
        )
        for key, session_id, turn_id, name, created, finished, dispatch in rows:
            start, end = self._answered.get(key, self._at(created)), self._reach(turn_id, finished)
            if dispatch is None and end > start:
                yield Span(session_id, "tool", start, end, name)

    def _children(self) -> Iterator[Span]:
        rows = Dispatch.objects.filter(parent__root_id=self._root_id, turn=None).values_list(
            "parent_id", "created_at", "settled_at", "agent_name", "child_id"
        )
        for parent_id, start, end, name, child_id in rows:
            yield Span(parent_id, "children", self._at(start), self._at(end), name, child_id)

    def _turns(self) -> Iterator[Span]:
        turns = Turn.objects.filter(session__root_id=self._root_id, background=False)
        rows = turns.values_list(
            "id", "session_id", "state", "created_at", "started_at", "finished_at"
        )
        for key, session_id, state, created, started, finished in rows:
            yield Span(session_id, "queue", self._at(created), self._at(started or finished))
            if started and state != Turn.State.COMPLETED:  # Such a model call has no row.
                start, end = max(self._reached[key], self._at(started)), self._at(finished)
                if end > start + SLACK:
                    label = state if finished else "in progress"
                    yield Span(session_id, "model", start, end, label)


def runs(spans: list[Span], pause: float = 1.0) -> list[tuple[float, float]]:
    """The stretches in which anything was at work."""
    found: list[tuple[float, float]] = []
    for span in sorted(spans, key=lambda span: span.start):
        if found and span.start <= found[-1][1] + pause:
            found[-1] = found[-1][0], max(found[-1][1], span.end)
        else:
            found.append((span.start, span.end))
    return found


def mark_critical(spans: list[Span], root_id: str) -> None:
    """Walk back from the end, always to what finished last, and down into the child if that did."""
    left = defaultdict(list)
    for span in sorted(spans, key=lambda span: (span.end, span.kind != "children")):
        left[span.session_id].append(span)

    def walk(session_id: str, floor: float, moment: float) -> None:
        own = left[session_id]
        while own and own[-1].end > floor:
            span = own.pop()
            if span.start >= moment or span.end > moment + SLACK:
                continue  # It ran beside a step that is on the path.
            if span.child_id:
                walk(span.child_id, span.start, span.end)
            else:
                span.critical = True
            moment = span.start

    walk(root_id, 0, float("inf"))

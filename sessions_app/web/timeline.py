"""The timeline: a tree's spans on one axis, with the time in which nothing ran taken out."""

import math
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import accumulate
from typing import NamedTuple

from django.http import HttpResponse
from django.shortcuts import render
from django.utils.html import format_html_join

from sessions_app import access
from sessions_app.templatetags.ui import duration, money
from sessions_app.web import spans as recording
from sessions_app.web.base import PageRequest, page
from sessions_app.web.session import frame, number
from sessions_app.web.spans import Span
from sessions_app.web.team import Row

KINDS = {
    "model": "Model call",
    "tool": "Tool call",
    "person": "Waiting for a person",
    "queue": "Waiting for a runner",
    "children": "Waiting for children",
}
THINNEST = 0.25  # Of the axis, in percent.
LISTED_RUNS = 50
LISTED_STEPS = 5


class Axis:
    def __init__(self, runs: list[tuple[float, float]]) -> None:
        self._starts = [start for start, _ in runs]
        self._offsets = [0.0, *accumulate(end - start for start, end in runs)]
        self.seconds = max(self._offsets[-1], 0.001)

    def percent(self, moment: float) -> float:
        run = bisect_right(self._starts, moment) - 1
        return 100 * (self._offsets[run] + moment - self._starts[run]) / self.seconds

    def ticks(self) -> list[tuple[float, float]]:
        """Round times, as each one's seconds and percent."""
        unit = max(size for size in (0, 60, 3600) if size * 3 <= self.seconds) or 1
        power = unit * 10 ** math.floor(math.log10(self.seconds / unit / 5))
        step = next(power * times for times in (1, 2, 5, 10) if self.seconds <= power * times * 6)
        count = math.ceil(self.seconds * 0.92 / step)  # The last label needs room.
        return [(index * step, 100 * index * step / self.seconds) for index in range(count)]

    def grid(self) -> str:
        line = '<line x1="{0}%" x2="{0}%" y2="100%"/>'
        return format_html_join("", line, ([f"{percent:.2f}"] for _, percent in self.ticks()))


@dataclass
class Lane:
    member: Row
    axis: Axis
    spans: list[Span] = field(default_factory=list)
    tokens: int = 0  # With its descendants', as is the cost.
    cost: float | None = None

    def charge(self, tokens: int, cost: float | None) -> None:
        self.tokens += tokens
        if cost is not None:
            self.cost = (self.cost or 0) + cost

    def seconds(self) -> float:
        return sum(end - start for start, end in recording.runs(self.spans, pause=0))

    def critical(self) -> bool:
        return any(span.critical for span in self.spans)

    def bars(self) -> str:
        """Waits lie under work. A span that the last of its sort already covers is not drawn."""
        drawn, covered = [], dict[str, float]()
        for span in sorted(self.spans, key=lambda s: (s.kind != "children", s.critical, s.start)):
            sort = span.kind + " critical" * span.critical
            left, right = self.axis.percent(span.start), self.axis.percent(span.end)
            if right > covered.get(sort, -1):
                left = min(left, 100 - THINNEST)
                width = max(right - left, THINNEST)
                covered[sort] = left + width
                drawn.append((sort, f"{left:.2f}", f"{width:.2f}", _describe(span)))
        bar = '<rect class="{}" x="{}%" width="{}%"><title>{}</title></rect>'
        return format_html_join("", bar, drawn)


class Share(NamedTuple):
    kind: str
    name: str
    seconds: float
    percent: float


def _describe(span: Span) -> str:
    cost = money(span.cost) if span.cost else ""
    return " · ".join(filter(None, (KINDS[span.kind], span.label, duration(span.seconds), cost)))


def _lanes(members: list[Row], spans: list[Span], axis: Axis) -> dict[str, Lane]:
    lanes = {member.id: Lane(member, axis) for member in members}
    for span in spans:
        if span.session_id in lanes:
            lanes[span.session_id].spans.append(span)
        # What a deleted child spent stays with the root.
        lanes.get(span.session_id, lanes[members[0].id]).charge(span.tokens, span.cost)
    for member in reversed(members[1:]):
        lanes[str(member.parent_id)].charge(lanes[member.id].tokens, lanes[member.id].cost)
    return lanes


@page
def timeline(request: PageRequest, session_id: str) -> HttpResponse:
    session = access.session_for(request.user, session_id)
    context = frame(request, session)
    spans = recording.Recorded(session.root_id).spans
    runs, chosen = recording.runs(spans), number(request, "run") or 0
    context["runs"] = [
        (index, datetime.fromtimestamp(start, UTC), end - start)
        for index, (start, end) in enumerate(runs, 1)
    ][: -LISTED_RUNS - 1 : -1]
    if 0 < chosen <= len(runs):
        runs = [runs[chosen - 1]]
        spans = [span for span in spans if runs[0][0] <= span.start <= runs[0][1]]
    recording.mark_critical(spans, session.root_id)
    axis = Axis(runs)
    lanes = _lanes(context["members"], spans, axis)
    path = [span for span in spans if span.critical and span.session_id in lanes]
    by_kind = Counter[str]()
    for span in path:
        by_kind[span.kind] += span.seconds  # type: ignore[assignment]
    context |= {
        "chosen": chosen,
        "axis": axis,
        "grid": axis.grid(),
        "kinds": KINDS,
        "total": lanes[session.root_id],
        "lanes": [lane for lane in lanes.values() if lane.spans],
        "model_calls": sum(span.kind == "model" for span in spans),
        "shares": [
            Share(kind, KINDS[kind], seconds, 100 * seconds / axis.seconds)
            for kind, seconds in by_kind.most_common()
        ],
        "slowest": [
            (span, KINDS[span.kind], lanes[span.session_id].member)
            for span in sorted(path, key=lambda span: -span.seconds)[:LISTED_STEPS]
        ],
    }
    return render(request, "sessions/timeline.html", context)

"""The timeline: a tree's spans on one axis, with the time in which nothing ran taken out."""

import math
from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import accumulate
from typing import NamedTuple

from django.http import HttpResponse
from django.shortcuts import render
from django.utils.html import format_html_join
from django.utils.text import Truncator

from sessions_app.accounts import access
from sessions_app.web.base import PageRequest, page
from sessions_app.web.critical_path import critical_path
from sessions_app.web.session import frame, int_param
from sessions_app.web.spans import KINDS, Charge, Recording, Span, periods
from sessions_app.web.team import Row
from sessions_app.web.template_tags import duration, money

MIN_BAR_WIDTH = 0.25  # Of the axis, in percent.
LISTED_RUNS = 50
LISTED_STEPS = 5
RUN_GAP_SECONDS = 1  # A longer idle time separates two runs.
MAX_TITLE = 100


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
    objective: str = ""
    spans: list[Span] = field(default_factory=list)
    critical: list[Span] = field(default_factory=list)
    tokens: int = 0  # With its descendants', as is the cost.
    cost: float | None = None

    def name(self) -> str:
        is_subtask = self.member.name == f"subtask-{self.member.id[-8:]}"
        return "subtask" if is_subtask else self.member.name

    def title(self) -> str:
        """What tells a child from the other children of its agent."""
        if not self.member.parent_id:
            return ""
        return Truncator(self.objective[: MAX_TITLE + 1] or self.member.title).chars(MAX_TITLE)

    def charge(self, tokens: int, cost: float | None) -> None:
        self.tokens += tokens
        if cost is not None:
            self.cost = (self.cost or 0) + cost

    def seconds(self) -> float:
        return sum(end - start for start, end in periods(self.spans))

    def bars(self) -> str:
        """Waits lie under work. A span that the last of its sort already covers is not drawn."""
        drawn, covered = [], dict[str, float]()
        under = sorted(self.spans, key=lambda span: (span.kind != "children", span.start))
        solid = {(span.kind, span.start, span.end) for span in self.critical}
        layers = [
            (span, span.kind)
            for span in under
            if span.kind != "server" and (span.kind, span.start, span.end) not in solid
        ]
        layers += [(span, f"{span.kind} critical") for span in self.critical]
        for span, sort in layers:
            left, right = self.axis.percent(span.start), self.axis.percent(span.end)
            if right > covered.get(sort, -1):
                left = min(left, 100 - MIN_BAR_WIDTH)
                width = max(right - left, MIN_BAR_WIDTH)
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


def _lanes(
    members: list[Row], recording: Recording, axis: Axis, charges: list[Charge]
) -> dict[str, Lane]:
    lanes = {each.id: Lane(each, axis, recording.objectives.get(each.id, "")) for each in members}
    for charge in charges:  # What a deleted child spent stays with the root.
        lanes.get(charge.session_id, lanes[members[0].id]).charge(charge.tokens, charge.cost)
    for member in reversed(members[1:]):
        lanes[str(member.parent_id)].charge(lanes[member.id].tokens, lanes[member.id].cost)
    return lanes


@page
def timeline(request: PageRequest, session_id: str) -> HttpResponse:
    session = access.session_for(request.user, session_id)
    context = frame(request, session)
    recording, member_ids = Recording(session.root_id), {each.id for each in context["members"]}
    spans = [span for span in recording.spans if span.session_id in member_ids]
    charges = recording.charges
    runs, chosen = periods(spans, RUN_GAP_SECONDS), int_param(request, "run") or 0
    if 0 < chosen <= len(runs):
        start, end = runs[chosen - 1]
        spans = [span for span in spans if start <= span.start <= end]
        charges = [charge for charge in charges if start <= charge.at <= end]
    axis, path = Axis(periods(spans)), critical_path(spans)
    lanes = _lanes(context["members"], recording, axis, charges)
    for span in spans:
        lanes[span.session_id].spans.append(span)
    by_kind: dict[str, float] = defaultdict(float)
    for span in path:
        lanes[span.session_id].critical.append(span)
        by_kind[span.kind] += span.seconds
    present = {span.kind for span in spans}
    context |= {
        "runs": [
            (index, datetime.fromtimestamp(start, UTC), end - start)
            for index, (start, end) in enumerate(runs, 1)
        ][: -LISTED_RUNS - 1 : -1],
        "chosen": chosen,
        "axis": axis,
        "grid": axis.grid(),
        "kinds": {kind: name for kind, name in KINDS.items() if kind in present},
        "total": lanes[session.root_id],
        "lanes": [lane for lane in lanes.values() if lane.spans],
        "model_calls": len(charges),
        "shares": [
            Share(kind, KINDS[kind], seconds, 100 * seconds / axis.seconds)
            for kind, seconds in sorted(by_kind.items(), key=lambda each: -each[1])
        ],
        "slowest": [
            (span, KINDS[span.kind], lanes[span.session_id])
            for span in sorted(path, key=lambda span: -span.seconds)[:LISTED_STEPS]
        ],
    }
    return render(request, "sessions/timeline.html", context)

"""Finds the steps that a tree's end had to wait for, by following each turn's stored causes."""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import replace
from itertools import accumulate

from sessions_app.web.spans import Span

WAITS_FOR_OTHERS = ("children", "slot")


def critical_path(spans: list[Span]) -> list[Span]:
    """Returns spans or parts of them, in order, that cover the working time exactly once.

    It walks back from the end. Where another turn started a turn or ended its wait, it goes on in
    that one. Where a person or a timer started it, it goes on with whatever else was running.
    """
    index, path = _Index(spans), []
    span = index.latest_before(moment := float("inf"))
    while span:
        moment = min(moment, span.end)
        followed = set()
        while span.end == moment and span.ended_by not in followed:
            followed.add(span.ended_by)
            span = index.of_turn(span.ended_by, moment) or span
        path.append(replace(span, end=moment))
        moment = span.start
        span = index.of_turn(span.started_by or span.turn_id, moment) or index.latest_before(moment)
    return path[::-1]


class _Index:
    def __init__(self, spans: list[Span]) -> None:
        ordered = sorted((span for span in spans if span.seconds > 0), key=_start)
        self._by_turn: dict[str | None, list[Span]] = defaultdict(list)
        for span in ordered:
            if span.turn_id:
                self._by_turn[span.turn_id].append(span)
        self._starts = [span.start for span in ordered]
        self._latest = list(accumulate(ordered, _later))
        work = [span for span in ordered if span.kind not in WAITS_FOR_OTHERS]
        self._work_starts = [span.start for span in work]
        self._latest_work = list(accumulate(work, _later))

    def of_turn(self, turn_id: str | None, moment: float) -> Span | None:
        """What a turn was doing just before a moment."""
        spans = self._by_turn[turn_id]
        count = bisect_left(spans, moment, key=_start)
        return spans[count - 1] if count and spans[count - 1].end >= moment else None

    def latest_before(self, moment: float) -> Span | None:
        """The span that reaches closest to a moment, and real work rather than a wait for it."""
        found = [
            latest[count - 1]
            for starts, latest in (
                (self._work_starts, self._latest_work),
                (self._starts, self._latest),
            )
            if (count := bisect_left(starts, moment))
        ]
        return max(found, key=lambda span: min(span.end, moment), default=None)


def _start(span: Span) -> float:
    return span.start


def _later(one: Span, other: Span) -> Span:
    return other if other.end > one.end else one

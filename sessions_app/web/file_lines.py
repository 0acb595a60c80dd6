"""A file's text, or its difference from another, as numbered lines."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import accumulate
from typing import NamedTuple

from django.utils.safestring import mark_safe

from omnigent.core.errors import TooLarge
from sessions_app.web.markdown import highlighted

MAX_LINES = 5000


class Line(NamedTuple):
    kind: str  # same, added, removed or gap
    html: str = ""
    number: int | None = None  # This and `start` refer to the new version of the text.
    start: int = 0
    text: str = ""

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def from_text(path: str, text: str) -> list[Line]:
    plain = _split(text)
    if len(plain) > MAX_LINES:
        raise TooLarge(f"{path} has more than {MAX_LINES:,} lines, so it is not shown.")
    coloured = _split(highlighted(text, path.rpartition(".")[2]))
    shown = map(mark_safe, coloured) if len(coloured) == len(plain) else plain
    starts = accumulate((len(line) + 1 for line in plain), initial=0)
    return [
        Line("same", html, number, at, line)
        for number, (line, html, at) in enumerate(zip(plain, shown, starts, strict=False), 1)
    ]


def from_diff(path: str, before: str, after: str) -> Iterator[Line]:
    old, new = from_text(path, before), from_text(path, after)
    groups = SequenceMatcher(None, _split(before), _split(after)).get_grouped_opcodes()
    for index, group in enumerate(groups):
        if index:
            yield Line("gap")
        for change, old_start, old_end, start, end in group:
            if change == "equal":
                yield from new[start:end]
            else:
                yield from (Line("removed", line.html) for line in old[old_start:old_end])
                yield from (line._replace(kind="added") for line in new[start:end])


class Moves:
    """Where the unchanged lines of an earlier text are now, counted from 1."""

    def __init__(self, before: str, after: str) -> None:
        self.before = before
        blocks = SequenceMatcher(None, _split(before), _split(after)).get_matching_blocks()
        self.numbers = {old + n: new + n for old, new, size in blocks for n in range(1, size + 1)}


def follow(text: str, index: int, quote: str, moves: Moves | None) -> int | None:
    """Return the number of the line that had `quote` at `index`, or None if it has changed.

    Without the text that it was quoted from, only the same place or a unique line is certain.
    """
    for source, numbers in [*([(moves.before, moves.numbers)] if moves else []), (text, None)]:
        number, lines = source.count("\n", 0, index) + 1, _split(source)
        if number <= len(lines) and quote in lines[number - 1]:
            return number if numbers is None else numbers.get(number)
    alike = [number for number, line in enumerate(_split(text), 1) if quote in line]
    return alike[0] if len(alike) == 1 else None


def _split(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []

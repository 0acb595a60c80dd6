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
    number: int | None = None  # In the new text, as is the range of its characters.
    start: int = 0
    text: str = ""

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    def distance(self, index: int) -> int:
        return max(self.start - index, index - self.end, 0)


def of_text(path: str, text: str) -> list[Line]:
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


def of_diff(path: str, before: str, after: str) -> Iterator[Line]:
    old, new = of_text(path, before), of_text(path, after)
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


def _split(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []

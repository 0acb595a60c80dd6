"""Files that may be transcripts, read a row at a time."""

import io
import json
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from omnigent.core.text import Json

MAX_LINE = 20_000_000  # Characters.
UNREADABLE = {"type": "unreadable line"}
TOO_LONG = {"type": "overlong line"}


@dataclass(frozen=True)
class Source:
    path: Path  # Of an upload, only the name.
    size: int
    open: Callable[[], AbstractContextManager[IO[bytes]]]

    @classmethod
    def at(cls, path: Path) -> "Source":
        return cls(path, path.stat().st_size, lambda: path.open("rb"))

    def rows(self, advance: Callable[[int], object] = bool) -> Generator[Json, None, None]:
        """One row for each line that is not blank. `advance` hears how many bytes were read."""
        with self.open() as raw:
            raw.seek(done := 0)
            text = io.TextIOWrapper(raw, "utf-8-sig", "replace")
            try:
                while line := text.readline(MAX_LINE):
                    if len(line) == MAX_LINE and line[-1] != "\n":
                        while line and line[-1] != "\n":
                            line = text.readline(1 << 20)
                        yield TOO_LONG
                    elif not line.isspace():
                        yield parse(line) or UNREADABLE
                    advance(raw.tell() - done)
                    done = raw.tell()
            finally:
                text.detach()  # An upload is read again, so it must stay open.


def parse(text: str | bytes) -> Json | None:
    """The object in a JSON text, if that is what it holds."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None

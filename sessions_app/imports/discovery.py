"""Finds transcript files, reads their rows, and groups them by conversation."""

import io
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import IO

from omnigent.core.errors import Invalid
from omnigent.core.text import Json
from sessions_app.imports import claude, codex
from sessions_app.imports.records import Header, parse

META_SUFFIX = ".meta.json"
MAX_META_BYTES = 1 << 20
MAX_LINE = 20_000_000  # Characters.
UNREADABLE = {"type": "unreadable line"}
TOO_LONG = {"type": "overlong line"}


@dataclass(frozen=True)
class Source:
    path: Path  # For an upload, only the file name.
    size: int
    open: Callable[[], AbstractContextManager[IO[bytes]]]

    @classmethod
    def at(cls, path: Path) -> "Source":
        return cls(path, path.stat().st_size, lambda: path.open("rb"))

    def rows(self, advance: Callable[[int], object] = bool) -> Generator[Json, None, None]:
        """Yields a row for each line that is not blank, and passes the bytes read to `advance`."""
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


@dataclass(frozen=True)
class Transcript:
    source: Source
    header: Header


@dataclass
class FoundFiles:
    transcripts: list[Transcript] = field(default_factory=list)
    refused: dict[Path, str] = field(default_factory=dict)  # Each with a message that names it.

    def require_some(self) -> None:
        if not self.transcripts:
            reasons = " ".join(list(self.refused.values())[:20])
            raise Invalid(reasons or "There is no transcript (*.jsonl) to import.")

    def trees(self) -> Iterable[list[Transcript]]:
        """Returns each conversation's files, parents first. Raises `Invalid` if there are none."""
        self.require_some()
        trees: dict[str, list[Transcript]] = {}
        for each in sorted(self.transcripts, key=lambda each: each.header.depth):
            trees.setdefault(each.header.root_id, []).append(each)
        return trees.values()


def from_sources(sources: Sequence[Source]) -> FoundFiles:
    meta = {
        source.path.name: source for source in sources if source.path.name.endswith(META_SUFFIX)
    }

    def read_meta(name: str) -> Json:
        if name not in meta:
            return {}
        with meta[name].open() as file:
            file.seek(0)
            return parse(file.read(MAX_META_BYTES)) or {}

    found = FoundFiles()
    for source in (source for source in sources if source.path.name not in meta):
        try:
            first = next(rows := source.rows(), {})
            header = codex.header(first) or claude.header(
                chain([first], rows), source.path.stem, read_meta
            )
            rows.close()
        except OSError as error:
            found.refused[source.path] = f"Cannot read {source.path}: {error.strerror}."
            continue
        if header:
            found.transcripts.append(Transcript(source, header))
        else:
            found.refused[source.path] = (
                f"{source.path} is not a Claude Code or Codex transcript: "
                "it has no conversation in JSON lines of UTF-8."
            )
    return found


def from_paths(paths: Iterable[Path]) -> FoundFiles:
    """Identifies these files with their sub-agents' files, and all files in these folders."""
    files: dict[Path, Path] = {}
    for path in paths:
        if not (path.is_file() or path.is_dir()):
            raise Invalid(f"{path}: there is no such file or folder.")
        for file in _files_below(path) if path.is_dir() else (path, *_related_files(path)):
            files.setdefault(file.resolve(), file)
    return from_sources([Source.at(path) for path in files.values()])


def _files_below(folder: Path) -> list[Path]:
    files = (
        path for path in folder.rglob("*") if path.name.lower().endswith((".jsonl", META_SUFFIX))
    )
    return sorted(path for path in files if path.is_file())


def _related_files(file: Path) -> Iterator[Path]:
    """Claude Code keeps sub-agents in a folder of the file's name, and Codex beside the file."""
    yield from _files_below(file.parent / file.stem / "subagents")
    if (meta := file.parent / f"{file.stem}{META_SUFFIX}").is_file():
        yield meta
    for own in from_sources([Source.at(file)]).transcripts:
        if own.header.provider == "codex" and not own.header.id:
            beside = sorted(filter(Path.is_file, file.parent.glob("rollout-*.jsonl")))
            for other in from_sources([Source.at(path) for path in beside]).transcripts:
                if other.header.root_id == own.header.root_id:
                    yield other.source.path

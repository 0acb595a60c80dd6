"""Finding out which files are transcripts, and whose."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from omnigent.core.errors import Invalid
from omnigent.core.text import Json
from sessions_app.imports import claude, codex
from sessions_app.imports.records import Heading
from sessions_app.imports.sources import Source, parse

NOTES = ".meta.json"
MAX_NOTES = 1 << 20


@dataclass(frozen=True)
class Transcript:
    source: Source
    heading: Heading


@dataclass
class Survey:
    transcripts: list[Transcript] = field(default_factory=list)
    refused: dict[Path, str] = field(default_factory=dict)  # Each with a message that names it.

    def require_some(self) -> None:
        if not self.transcripts:
            reasons = " ".join(list(self.refused.values())[:20])
            raise Invalid(reasons or "There is no transcript (*.jsonl) to import.")

    def trees(self) -> Iterable[list[Transcript]]:
        """The files of each conversation, parents first. Raises `Invalid` if there is none."""
        self.require_some()
        trees: dict[str, list[Transcript]] = {}
        for each in sorted(self.transcripts, key=lambda each: each.heading.depth):
            trees.setdefault(each.heading.root_id, []).append(each)
        return trees.values()


def of_sources(sources: Sequence[Source]) -> Survey:
    notes = {source.path.name: source for source in sources if source.path.name.endswith(NOTES)}

    def read_notes(name: str) -> Json:
        if name not in notes:
            return {}
        with notes[name].open() as file:
            file.seek(0)
            return parse(file.read(MAX_NOTES)) or {}

    survey = Survey()
    for source in (source for source in sources if source.path.name not in notes):
        try:
            first = next(rows := source.rows(), {})
            heading = codex.heading(first) or claude.heading(
                chain([first], rows), source.path.stem, read_notes
            )
            rows.close()
        except OSError as error:
            survey.refused[source.path] = f"Cannot read {source.path}: {error.strerror}."
            continue
        if heading:
            survey.transcripts.append(Transcript(source, heading))
        else:
            survey.refused[source.path] = (
                f"{source.path} is not a Claude Code or Codex transcript: "
                "it has no conversation in JSON lines of UTF-8."
            )
    return survey


def of_paths(paths: Iterable[Path]) -> Survey:
    """Files with their sub-agents' files, and folders with everything below them."""
    found: dict[Path, Path] = {}
    for path in paths:
        if not (path.is_file() or path.is_dir()):
            raise Invalid(f"{path}: there is no such file or folder.")
        for file in _below(path) if path.is_dir() else (path, *_kin(path)):
            found.setdefault(file.resolve(), file)
    return of_sources([Source.at(path) for path in found.values()])


def _below(folder: Path) -> list[Path]:
    files = (path for path in folder.rglob("*") if path.name.lower().endswith((".jsonl", NOTES)))
    return sorted(path for path in files if path.is_file())


def _kin(file: Path) -> Iterator[Path]:
    """Claude Code keeps sub-agents in a folder of the file's name, and Codex beside the file."""
    yield from _below(file.parent / file.stem / "subagents")
    if (notes := file.parent / f"{file.stem}{NOTES}").is_file():
        yield notes
    for own in of_sources([Source.at(file)]).transcripts:
        if own.heading.provider == "codex" and not own.heading.id:
            beside = sorted(filter(Path.is_file, file.parent.glob("rollout-*.jsonl")))
            for other in of_sources([Source.at(path) for path in beside]).transcripts:
                if other.heading.root_id == own.heading.root_id:
                    yield other.source.path

"""How a workspace differs from the day its tree began, whichever tool or program changed it.

A workspace of ours begins empty. Of an admin's folder a baseline is kept: an index of its files,
and their bytes end to end. The folder's own version control is neither needed nor run.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from files.workspace import disk
from files.workspace.access import Access, Workspace
from omnigent.core.errors import NotFound, Refusal, TooLarge, UnsupportedType

MAX_DIFF_BYTES = 2 * 2**20
MAX_BASELINE_BYTES = 256 * 2**20


@dataclass(frozen=True, slots=True)
class Change:
    path: str
    status: Literal["created", "modified", "deleted"]
    entry: disk.Entry | None


class Diff(NamedTuple):
    """None stands for no file."""

    before: str | None
    after: str | None


class _Original(NamedTuple):
    size: int
    modified_ns: int
    offset: int | None  # Of its bytes, if they were kept.


def record_baseline(workspace: Workspace, folder: Path) -> None:
    ignored, index = [], {}
    with suppress(Refusal):
        ignored = disk.read(workspace, ".gitignore").decode("utf-8-sig", "replace").splitlines()
    try:
        files = sorted(_files(workspace, ignored), key=lambda each: each.size)
    except TooLarge as refusal:
        (folder / "index").write_text(json.dumps({"refusal": refusal.message}))
        return
    with (folder / "bytes").open("wb") as kept:
        for each in files:
            index[each.path] = _Original(each.size, each.modified_ns, None)
            if kept.tell() < MAX_BASELINE_BYTES:
                with suppress(Refusal):
                    content = disk.read(workspace, each.path, MAX_DIFF_BYTES)
                    index[each.path] = _Original(len(content), each.modified_ns, kept.tell())
                    kept.write(content)
    (folder / "index").write_text(json.dumps({"ignored": ignored, "files": index}))


def changes(workspace: Workspace) -> list[Change]:
    ignored, originals = _baseline(workspace)
    found = []
    for each in _files(workspace, ignored):
        if (original := originals.pop(each.path, None)) is None:
            found.append(Change(each.path, "created", each))
        elif _differs(workspace, each, original):
            found.append(Change(each.path, "modified", each))
    for path in originals:
        if workspace.access(workspace.root / path) is not Access.HIDDEN:
            found.append(Change(path, "deleted", None))
    return sorted(found, key=lambda change: change.path)


def diff(workspace: Workspace, path: str) -> Diff:
    real = workspace.resolve(path)
    originals = _baseline(workspace)[1] if real.is_relative_to(workspace.root) else {}
    original = originals.get(str(real).removeprefix(f"{workspace.root}/"))
    before = _content(workspace, original) if original else None
    if original and before is None:
        raise TooLarge(f"{path} was too large to keep, so it has no diff")
    try:
        after = disk.read(workspace, path, MAX_DIFF_BYTES)
    except NotFound:
        if original is None:
            raise
        after = None
    if any(side and b"\0" in side for side in (before, after)):
        raise UnsupportedType(f"{path} is not text, so it has no diff")
    return Diff(*(None if s is None else s.decode(errors="replace") for s in (before, after)))


def _baseline(workspace: Workspace) -> tuple[list[str], dict[str, _Original]]:
    if workspace.baseline is None:
        return [], {}
    index = json.loads((workspace.baseline / "index").read_text())
    if "refusal" in index:
        raise TooLarge(index["refusal"])
    return index["ignored"], {path: _Original(*facts) for path, facts in index["files"].items()}


def _files(workspace: Workspace, ignored: Sequence[str]) -> Iterator[disk.Entry]:
    from pathspec import GitIgnoreSpec

    patterns = GitIgnoreSpec.from_lines(ignored)

    def skip(each: disk.Entry) -> bool:
        return each.name in disk.GENERATED or patterns.match_file(each.path + "/" * each.is_folder)

    return (each for each in disk.walk(workspace, skip) if each.is_file)


def _content(workspace: Workspace, original: _Original) -> bytes | None:
    if workspace.baseline is None or original.offset is None:
        return None
    with (workspace.baseline / "bytes").open("rb") as kept:
        kept.seek(original.offset)
        return kept.read(original.size)


def _differs(workspace: Workspace, now: disk.Entry, original: _Original) -> bool:
    if now.size != original.size:
        return True
    if now.modified_ns == original.modified_ns:
        return False
    try:
        content = disk.read(workspace, str(workspace.root / now.path), MAX_DIFF_BYTES)
    except Refusal:
        return True
    return content != _content(workspace, original)

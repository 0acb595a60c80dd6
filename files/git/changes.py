"""What changed in a workspace since its start, or in one snapshot: as a list, a diff or a patch."""

import tempfile
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Literal, NamedTuple

from files.git import history
from files.git.history import History
from files.git.store import Files, Version, differing, with_changes
from files.workspace import disk
from files.workspace.access import Workspace
from omnigent.core.errors import NotFound, Refusal, TooLarge, UnsupportedType

MAX_DIFF_BYTES = 2 * 2**20


@dataclass(frozen=True, slots=True)
class Change:
    path: str
    status: Literal["created", "modified", "deleted"]


class Diff(NamedTuple):
    """A side is None if the file does not exist there."""

    before: str | None
    after: str | None


def changes(workspace: Workspace, snapshot_id: str | None = None) -> list[Change]:
    with history.opened(workspace) as past:
        before, after = _sides(past, snapshot_id)
    return [
        Change(p, "created" if p not in before else "modified" if p in after else "deleted")
        for p in past.visible(differing(before, after))
    ]


def diff(workspace: Workspace, path: str, snapshot_id: str | None = None) -> Diff:
    name = str(workspace.resolve(path)).removeprefix(f"{workspace.root}/")
    with history.opened(workspace) as past:
        if snapshot_id:
            old, new = _sides(past, snapshot_id)
            after = _content(past, path, new.get(name))
        else:
            old, after = past.attachments | past.files(past.first), None
            with suppress(NotFound):
                after = disk.read(workspace, path, MAX_DIFF_BYTES)
        before = _content(past, path, old.get(name))
    if before is None and after is None:
        raise NotFound(f"{path}: No such file or directory")
    if any(side and b"\0" in side for side in (before, after)):
        raise UnsupportedType(f"{path} is not text, so it has no diff")
    return Diff(*(None if s is None else s.decode(errors="replace") for s in (before, after)))


def patch(workspace: Workspace, snapshot_id: str | None = None) -> IO[bytes]:
    """Return a temporary file that `git apply` takes."""
    with history.opened(workspace) as past:
        trees = list(map(past.store.tree, for_export(past, snapshot_id)))
    spool = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        past.store.run("diff-tree", "-p", "--binary", "--no-renames", *trees, stdout=spool)
    except Refusal:
        spool.close()
        raise
    spool.seek(0)
    return spool


def for_export(past: History, snapshot_id: str | None = None) -> tuple[Files, Files]:
    """The files before and after, which differ only where the view may read. No attachments."""
    before, after = map(past.without_attachments, _sides(past, snapshot_id))
    paths = past.visible(differing(before, after))
    for path in paths:
        if any(side[path].is_too_large for side in (before, after) if path in side):
            raise TooLarge(
                f"{path} has changed, and is too large to store or cannot be read. "
                "Delete it or add it to .gitignore, and try again."
            )
    return before, with_changes(before, after, paths)


def remember(workspace: Workspace, path: str) -> str:
    """Store a file as it is now, and return the id that `recall` takes."""
    content = disk.read(workspace, path, MAX_DIFF_BYTES)
    with history.opened(workspace) as past:
        return past.store.add(content)


def recall(workspace: Workspace, content_id: str) -> str:
    with history.opened(workspace) as past:
        return past.store.read(Version("", content_id)).decode(errors="replace")


def _sides(past: History, snapshot_id: str | None) -> tuple[Files, Files]:
    if snapshot_id:
        snapshot = past.find(snapshot_id)
        before, after = (
            past.files(past.find(snapshot.previous or snapshot.id)),
            past.files(snapshot),
        )
    else:
        before, after = past.files(past.first), past.scan()
    return past.with_attachments(before, after), after


def _content(past: History, path: str, version: Version | None) -> bytes | None:
    if version is None:
        return None
    if not version.is_stored or past.store.size(version) > MAX_DIFF_BYTES:
        raise TooLarge(f"{path} is too large for a diff")
    return past.store.read(version)

"""Reads a folder's files into a store, and writes stored files back."""

import hashlib
import json
import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from files.git import gitignore
from files.git.store import (
    EXECUTABLE,
    FILE,
    LINK,
    NOT_KEPT,
    SUBMODULE,
    Files,
    Store,
    Version,
    differing,
)
from files.workspace import disk
from files.workspace.access import Workspace
from files.workspace.tree import write_atomically
from omnigent.core.errors import NotFound, Refusal

MAX_NEW_BYTES = 256 * 2**20
# File times are coarse, so a file that changed this recently could change again unnoticed.
_SETTLED_NS = 2 * 10**9


def scan(
    workspace: Workspace, store: Store, tracked: Files, cache_file: Path, excludes: str = ""
) -> Files:
    """Return the folder's files. Only those that changed since the last scan are read.

    As in git, an ignored file is left out unless it is `tracked`. `excludes` has patterns that
    come before those of the top `.gitignore`.
    """
    cached = json.loads(cache_file.read_bytes()) if cache_file.exists() else {}
    settled = time.time_ns() - _SETTLED_NS
    found = {path: v for path, v in tracked.items() if not v.is_stored and not v.is_too_large}
    remembered, unread = {}, []

    def mark_unreadable(folder: str) -> None:
        """Else its files would count as deleted."""
        inside = (path for path in tracked if not folder or path.startswith(f"{folder}/"))
        found.update({path: placeholder(0, 0) for path in inside if path not in found})

    for entry in _entries(workspace, tracked, set(found), excludes, mark_unreadable):
        stamp, *version = cached.get(entry.path, [None])
        if stamp == _stamp(entry):
            found[entry.path], remembered[entry.path] = Version(*version), cached[entry.path]
        else:
            unread.append(entry)

    def new_contents() -> Iterator[bytes]:
        room = MAX_NEW_BYTES
        for entry in sorted(unread, key=lambda each: each.size):
            with suppress(NotFound):
                version, content = _read(workspace, entry, tracked.get(entry.path), room)
                found[entry.path] = version
                if entry.changed_ns < settled or version.is_too_large:
                    remembered[entry.path] = [_stamp(entry), *version]
                if content is not None:
                    room -= len(content)
                    yield content

    store.add_each(new_contents())
    if remembered != cached:
        write_atomically(cache_file, json.dumps(remembered))
    return found


def remember(folder: Path, files: Files, cache_file: Path) -> None:
    """Record that a folder, which no agent can reach yet, holds `files`."""
    remembered = {}
    for path, version in files.items():
        if version.is_stored:
            entry = disk.Entry.of(path, os.lstat(f"{folder}/{path}"))
            remembered[path] = [_stamp(entry), *version]
    write_atomically(cache_file, json.dumps(remembered))


def write(root: Path, store: Store, before: Files, after: Files) -> list[str]:
    """Turn the files `before` into those `after`. Returns the paths that had to stay as they were.

    Nothing is overwritten or removed that the store does not hold.
    """
    paths = differing(before, after)
    skipped = {
        path
        for path in paths
        if not all(side[path].is_stored for side in (before, after) if path in side)
    }
    for path in paths:
        if path not in after and path not in skipped:
            try:
                disk.unlink(root, path)
            except Refusal:
                skipped.add(path)
    wanted = [path for path in paths if path in after and path not in skipped]
    contents = store.read_each(after[path] for path in wanted)
    for path, content in zip(wanted, contents, strict=False):
        try:
            disk.place(root / path, content, int(after[path].mode, 8), replace=path in before)
        except Refusal:
            skipped.add(path)
    return sorted(skipped)


def _stamp(entry: disk.Entry) -> str:
    return f"{entry.mode} {entry.size} {entry.modified_ns} {entry.changed_ns}"


def placeholder(size: int, modified_ns: int) -> Version:
    """Stands for a file that is not stored. A submodule's entry is the one that needs no object."""
    digest = hashlib.sha256(f"{size} {modified_ns}".encode()).hexdigest()
    return Version(SUBMODULE, (NOT_KEPT + digest)[:40])


def blob_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()


def _read(
    workspace: Workspace, entry: disk.Entry, tracked: Version | None, room: int
) -> tuple[Version, bytes | None]:
    """Return a file's version, and its content if that has to be stored."""
    path, mode = workspace.root / entry.path, EXECUTABLE if entry.mode & 0o100 else FILE
    try:
        if stat.S_ISLNK(entry.mode):
            mode, content = LINK, disk.link_target(path)
        elif entry.size <= min(room, disk.MAX_FILE_BYTES):
            with disk.opened(path, entry.path) as file:
                content = file.read(entry.size)
        elif tracked and tracked.is_stored and _streamed_id(path, entry) == tracked.id:
            return Version(mode, tracked.id), None
        else:
            return placeholder(entry.size, entry.modified_ns), None
    except NotFound:
        raise
    except Refusal:  # It cannot be read.
        return placeholder(entry.size, entry.modified_ns), None
    version = Version(mode, blob_id(content))
    return version, None if tracked and tracked.id == version.id else content


def _streamed_id(path: Path, entry: disk.Entry) -> str:
    digest = hashlib.sha1(b"blob %d\0" % entry.size, usedforsecurity=False)
    with disk.opened(path, entry.path) as file:
        while chunk := file.read(2**20):
            digest.update(chunk)
    return digest.hexdigest()


def _entries(
    workspace: Workspace,
    tracked: Files,
    submodules: set[str],
    excludes: str,
    on_unreadable: Callable[[str], None],
) -> Iterator[disk.Entry]:
    folders = {path.rpartition("/")[0] for path in tracked}
    for folder in list(folders):
        while folder := folder.rpartition("/")[0]:
            folders.add(folder)
    patterns = cache(partial(_ignore_patterns, workspace, excludes))

    @cache
    def is_ignored(path: str, is_folder: bool) -> bool:
        above, _, name = path.rpartition("/")
        if name in disk.GENERATED or (above and is_ignored(above, True)):
            return True
        folder = path
        while folder:  # The closest `.gitignore` that has a matching pattern decides.
            folder = folder.rpartition("/")[0]
            relative = path[len(folder) :].lstrip("/")
            if (verdict := patterns(folder).ignores(relative, is_folder)) is not None:
                return verdict
        return False

    def skip(entry: disk.Entry) -> bool:
        if entry.path in submodules or entry.name.lower() == ".git":
            return True
        is_tracked = entry.path in (folders if entry.is_folder else tracked)
        return not is_tracked and is_ignored(entry.path, entry.is_folder)

    entries = disk.walk(workspace, skip, on_unreadable=on_unreadable)
    return (each for each in entries if each.is_file or stat.S_ISLNK(each.mode))


def read_gitignore(workspace: Workspace, folder: str = "") -> str:
    with suppress(Refusal):
        content = disk.read(workspace, f"{workspace.root}/{folder}/.gitignore", 2**20)
        return content.decode("utf-8-sig", "replace")
    return ""


def _ignore_patterns(workspace: Workspace, excludes: str, folder: str) -> gitignore.Patterns:
    text = read_gitignore(workspace, folder)
    return gitignore.Patterns(text if folder else f"{excludes}\n{text}")

"""A workspace's snapshots: a chain of commits in the server's own store.

The tree's shared folder has one chain, and each copy or worktree has its own.
"""

import json
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from files.git import scanning, starts
from files.git.store import FILE, Files, Version, differing, program, with_changes
from files.workspace.access import Access, Workspace
from files.workspace.tree import write_atomically
from omnigent.core.errors import NotFound, TooLarge

Kind = Literal["start", "turn", "edit", "merge", "restore"]


@dataclass(frozen=True)
class Cause:
    kind: Kind
    by: str | None = None  # The name of an agent or of a user.
    session_id: str | None = None
    response_id: str | None = None


@dataclass(frozen=True)
class Snapshot:
    id: str
    tree: str
    previous: str | None
    at: float
    cause: Cause


class History:
    """Its methods see every file. `visible` narrows their results to what `view` may read.

    Use it inside `opened`, which holds the lock.
    """

    def __init__(self, view: Workspace) -> None:
        self.view, self.folder = view, view.history
        self.track = "main" if view.root == view.shared else view.root.name
        self.start = starts.load(self.folder)
        self.store = starts.snapshot_store(self.folder)

    def of(self, root: Path) -> "History":
        """The history of another folder of the same tree, under the same lock."""
        return History(self.view.whole(root))

    def file(self, suffix: str) -> Path:
        return self.folder / f"{self.track}.{suffix}"

    @cached_property
    def snapshots(self) -> list[Snapshot]:
        """Oldest first. The first is the start."""
        if not self.file("head").exists():
            tree = self.start.files or self.store.tree({})
            return [self.append(tree, Cause("start"), None, self.start.at)]
        head = self.file("head").read_text()
        log = self.store.run("log", "--reverse", "--format=%H|%T|%P|%s", head)
        return [_parse(row) for row in log.decode().splitlines()]

    @property
    def first(self) -> Snapshot:
        """What changes are measured from. A worktree starts again when it catches up."""
        return next(each for each in self.snapshots[::-1] if each.cause.kind == "start")

    def append(self, tree: str, cause: Cause, previous: str | None, at: float) -> Snapshot:
        id_ = self.store.commit(tree, previous, json.dumps({"at": at, **vars(cause)}), at)
        write_atomically(self.file("head"), id_)
        return Snapshot(id_, tree, previous, at, cause)

    def find(self, snapshot_id: str) -> Snapshot:
        for snapshot in self.snapshots:
            if snapshot.id == snapshot_id:
                return snapshot
        raise NotFound(f"This workspace has no snapshot {snapshot_id[:100]}.")

    def as_of(self, at: float, response_id: str) -> Snapshot:
        """An interrupted turn takes its snapshot after it has ended, so its id counts too."""
        first, *later = self.snapshots
        matches = (s for s in later[::-1] if s.at <= at or s.cause.response_id == response_id)
        return next(matches, first)

    def files(self, snapshot: Snapshot) -> Files:
        return self.store.files(snapshot.tree)

    @property
    def excludes(self) -> str:
        """In a worktree: the patterns of a `.gitignore` that was hidden, and so was not copied."""
        return read_json(self.file("excludes")) or ""

    def scan(self, tracked: Files | None = None) -> Files:
        """The files as they are now. Ignored ones count if the start or `tracked` has them."""
        view, tracked = self.view.whole(), self.files(self.first) | (tracked or {})
        return scanning.scan(view, self.store, tracked, self.file("scan"), self.excludes)

    def record(self, cause: Cause, files: Files | None = None) -> Snapshot:
        """Take a snapshot, unless the latest already has these files. Returns the latest."""
        files, latest = self.scan() if files is None else files, self.snapshots[-1]
        is_same = files == self.with_attachments(self.files(latest), files)
        if not is_same and (tree := self.store.tree(files)) != latest.tree:
            self.snapshots.append(self.append(tree, cause, latest.id, time.time()))
        return self.snapshots[-1]

    def restore(self, snapshot: Snapshot, by: str) -> tuple[Snapshot, list[str], list[str]]:
        """Returns the snapshot that undoes it, the paths that changed, and those that could not."""
        with self.view.tree.locked("write"):
            now = self.scan()
            undo = self.record(Cause("edit"), now)
            wanted = self.with_attachments(self.files(snapshot), now)
            paths = self.visible(differing(now, wanted))
            allowed = [p for p in paths if self.view.access(self.view.root / p) is Access.WRITE]
            # Ignore rules come first, so that a file that they list, such as `.env`, stays.
            ignore_files = [p for p in allowed if p.rpartition("/")[2] == ".gitignore"]
            if ignore_files:
                now, _ = self._write(now, wanted, ignore_files)
                not_ignored = self.scan()
                allowed = [p for p in allowed if p in wanted or p in not_ignored or p not in now]
            _, skipped = self._write(now, wanted, allowed)
            self.record(Cause("restore", by))
        restored = set(allowed).difference(skipped)
        return undo, sorted(restored), sorted(set(paths) - restored)

    def _write(self, now: Files, source: Files, paths: Iterable[str]) -> tuple[Files, list[str]]:
        """Make `paths` as in `source`. Returns the resulting files, and the paths that failed."""
        target = with_changes(now, source, paths)
        skipped = scanning.write(self.view.root, self.store, now, target)
        return with_changes(target, now, skipped), skipped

    def visible(self, paths: list[str]) -> list[str]:
        return [path for path in paths if self.view.shows(path)]

    def visible_files(self, files: Files) -> Files:
        return {path: version for path, version in files.items() if self.view.shows(path)}

    @cached_property
    def attachments(self) -> Files:
        """Each attachment as it was uploaded. Their paths are unique, so all tracks share this."""
        stored = read_json(self.folder / "attachments.json") or {}
        return {path: Version(*version) for path, version in stored.items()}

    def add_attachments(self, files: Files) -> None:
        self.attachments.update(files)
        write_atomically(self.folder / "attachments.json", json.dumps(self.attachments))

    def add_attachment(self, path: str, content: bytes) -> None:
        self.add_attachments({path: Version(FILE, self.store.add(content))})

    def with_attachments(self, before: Files, after: Files) -> Files:
        """Return `before` as if it already had the attachments that `after` has."""
        return {path: v for path, v in self.attachments.items() if path in after} | before

    def without_attachments(self, files: Files) -> Files:
        return with_changes(files, {}, self.attachments)

    def write_merge(self, before: Files, after: Files, cause: Cause, then: dict[str, Any]) -> None:
        """Change the files and store the worktree's state `then`, or after a crash do so later."""
        paths = differing(before, after)
        journal = {
            "track": self.track,
            "trees": [self.store.tree(with_changes({}, side, paths)) for side in (before, after)],
            "cause": vars(cause),
            "then": then,
        }
        write_atomically(self.folder / "merge.json", json.dumps(journal))
        self._finish_merge(journal, before)

    def _finish_merge(self, journal: dict[str, Any], now: Files) -> None:
        before, after = map(self.store.files, journal["trees"])
        left = [path for path in differing(before, after) if now.get(path) != after.get(path)]
        overtaken = [path for path in left if now.get(path) != before.get(path)]
        written, skipped = self._write(now, after, set(left).difference(overtaken))
        cause = Cause(**journal["cause"])
        self.record(cause, written)
        state = journal["then"] | {"blocked": sorted([*overtaken, *skipped])}
        write_atomically(self.folder / f"{cause.session_id}.worktree", json.dumps(state))
        (self.folder / "merge.json").unlink()

    def recover(self) -> None:
        if journal := read_json(self.folder / "merge.json"):
            track, view = journal["track"], self.view
            history = self.of(view.shared if track == "main" else view.tree.private(track))
            with view.tree.locked("write"):
                if history.view.root.is_dir():
                    history._finish_merge(journal, history.scan())
            (self.folder / "merge.json").unlink(missing_ok=True)


@contextmanager
def opened(view: Workspace) -> Iterator[History]:
    """Lock the tree's snapshots. A merge that a crash has cut short is finished first."""
    program()
    with view.tree.locked("history"):
        history = History(replace(view, cwd=view.root))
        if history.start.problem:
            raise TooLarge(history.start.problem)
        history.recover()
        yield history


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else None


def _parse(row: str) -> Snapshot:
    id_, tree, previous, message = row.split("|", 3)
    about = json.loads(message)
    return Snapshot(id_, tree, previous or None, about.pop("at"), Cause(**about))

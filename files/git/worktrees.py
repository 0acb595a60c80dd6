"""A child's worktree: its own folder and branch, made from its parent's files and merged into them.

Each has a repository of its own, which borrows the starting commit's objects read-only. With one
shared repository, as `git worktree` has, every child could rewrite the others' branches and hooks.
"""

import json
import os
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from files.git import checkouts, history, scanning, starts
from files.git.history import Cause, History
from files.git.store import Files, differing, revisions, with_changes
from files.workspace.access import Access, Workspace
from files.workspace.tree import remove, write_atomically
from omnigent.core.errors import Refusal


@dataclass(frozen=True)
class Worktree:
    """Its state, which is stored outside every sandbox."""

    branch: str
    base: str  # The tree of the files that the parent already has.
    head: str  # The commit that the branch starts from.
    # The branches that it has added to the parent's repository, with their commits.
    kept: dict[str, str] = field(default_factory=dict)
    # The latest delivery:
    delivery: str | None = None
    merged: bool = False
    changed: list[str] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)
    blocked: list[str] = field(default_factory=list)  # Of a merge: paths that were not written.
    left_out: list[str] = field(default_factory=list)  # Not the child's to write, or too large.
    tip: str | None = None  # The commit of its work.

    @property
    def kept_as(self) -> str | None:
        """The branch of the parent's repository that has the latest delivery."""
        return next((name for name, commit in self.kept.items() if commit == self.tip), None)


def create(source: Workspace, session_id: str, branch: str, folder: Path) -> None:
    """Fill `folder`, which will be renamed to the session's, with what `source` shows."""
    with history.opened(source) as parent:
        own = parent.of(source.tree.private(session_id))
        files = _starting_files(parent)
        state = _create_repository(parent, branch, files, folder / ".git")
        own.append(state.base, Cause("start"), None, time.time())
        _save(own, state)
        _inherit_excludes(parent, own, files)
        committed = parent.without_attachments(files)
    checkouts.check_out(own.store, folder / ".git/index", folder)  # The slow part needs no lock.
    scanning.write(folder, own.store, committed, files)
    scanning.remember(folder, files, own.file("scan"))


def catch_up(workspace: Workspace) -> None:
    """Bring in the parent's current files, unless the worktree has work that the parent lacks."""
    assert workspace.source
    with history.opened(workspace.source) as parent:
        own = parent.of(workspace.root)
        state, files = _load(own), _starting_files(parent)
        base = own.store.files(state.base)
        _inherit_excludes(parent, own, files)
        if files == base:
            return
        now = own.scan(base)
        if any(now.get(p) != files.get(p) for p in differing(own.with_attachments(base, now), now)):
            return
        skipped = scanning.write(workspace.root, own.store, now, own.with_attachments(files, now))
        files = with_changes(files, now, skipped)  # Else they would count as the child's changes.
        with tempfile.TemporaryDirectory(dir=workspace.root.parent) as scratch:
            fresh = _create_repository(parent, state.branch, files, Path(scratch, ".git"))
            with suppress(FileNotFoundError):
                (workspace.root / ".git").rename(Path(scratch, "old"))
            Path(scratch, ".git").rename(workspace.root / ".git")
            remove(Path(scratch))
        own.append(fresh.base, Cause("start"), own.snapshots[-1].id, time.time())
        _save(own, replace(fresh, kept=state.kept))


def deliver(workspace: Workspace, key: str, cause: Cause, message: str, merge: bool) -> Worktree:
    """Merge the child's work, or leave it on its branch. It is done once for each `key`."""
    assert workspace.source
    with history.opened(workspace.source) as parent:
        own = parent.of(workspace.root)
        if _load(own).delivery != key:
            _deliver(workspace, parent, own, key, cause, message, merge)
        state = _load(own)
        is_kept = state.tip and (state.blocked or not state.merged)
        if is_kept and not state.kept_as:
            state = _publish(parent, state)
            _save(own, state)
        return state


def withheld(past: History) -> Files:
    """The committed files that a worktree lacks because they were hidden. None is deleted."""
    if not past.file("worktree").exists():
        return {}
    state = _load(past)
    return with_changes(past.store.files(state.head), {}, past.store.files(state.base))


def _deliver(
    workspace: Workspace,
    parent: History,
    own: History,
    key: str,
    cause: Cause,
    message: str,
    merge: bool,
) -> None:
    store, last = own.store, _load(own)
    base = store.files(last.base)
    now = own.scan(base)
    own.record(replace(cause, kind="turn"), now)
    paths = [path for path in differing(base, now) if path in base or path not in own.attachments]
    changed = [path for path in paths if _may_deliver(workspace, path, now)]
    left_out = sorted(set(paths).difference(changed))
    state = Worktree(
        last.branch, last.base, last.head, last.kept, key, changed=changed, left_out=left_out
    )
    if not changed:
        _save(own, state)
        return
    theirs = with_changes(base, now, changed)
    committed = own.without_attachments(with_changes(store.files(state.head), now, changed))
    if last.tip and store.files(last.tip) == committed:
        tip = last.tip
    else:
        tip = store.commit(store.tree(committed), state.head, message, time.time())
    state = replace(state, tip=tip)
    if not merge:
        _save(own, state)
        return
    with workspace.tree.locked("write"):
        ours = parent.scan()
        merged, conflicts = store.merge(base, ours, theirs)
        if conflicts := _named(conflicts, ours, theirs) or _in_the_way(parent, ours, merged):
            _save(own, replace(state, conflicts=conflicts))
            return
        parent.record(Cause("edit"), ours)
        state = replace(state, base=store.tree(theirs), head=tip, merged=True)
        parent.write_merge(ours, merged, cause, asdict(state))


def _starting_files(parent: History) -> Files:
    return {p: v for p, v in parent.visible_files(parent.scan()).items() if not v.is_too_large}


def _inherit_excludes(parent: History, own: History, files: Files) -> None:
    """Else a child that may not see `.gitignore` would deliver its build output."""
    hidden = "" if ".gitignore" in files else scanning.read_gitignore(parent.view.whole())
    write_atomically(own.file("excludes"), json.dumps(f"{parent.excludes}\n{hidden}"))


def _create_repository(parent: History, branch: str, files: Files, git_folder: Path) -> Worktree:
    """The branch starts at the tree's starting commit, plus one for what has changed since."""
    store, start = parent.store, parent.start.commit
    committed = store.files(start)
    unseen = withheld(parent)
    hidden = [p for p in committed.keys() - files.keys() if p in unseen or not parent.view.shows(p)]
    tracked = with_changes(parent.without_attachments(files), committed, hidden)
    if start and tracked == committed:
        head = start
    else:
        message = f"The workspace when {branch} began"
        head = store.commit(store.tree(tracked), start, message, time.time())
    branches = _kept_branches(parent, committed) | {branch: head}
    checkouts.create_git_folder(git_folder, branch, branches)
    if start:
        starts.origin_store(parent.folder).lend_to(git_folder)
    store.copy_objects(git_folder, revisions(branches.values(), start), "--revs")
    checkouts.write_index(store, tracked, git_folder / "index", hidden)
    return Worktree(branch, store.tree(files), head)


def _kept_branches(parent: History, committed: Files) -> dict[str, str]:
    """A branch has the uncommitted files that its child saw, which may be hidden from this one."""
    view = parent.view

    def has_hidden_file(commit: str) -> bool:
        paths = differing(committed, parent.store.files(commit))
        hidden = (path for path in paths if not view.shows(path))
        return any(os.path.lexists(top / p) for p in hidden for top in (view.root, view.shared))

    states = (Worktree(**history.read_json(path)) for path in parent.folder.glob("*.worktree"))
    kept = {name: commit for each in states for name, commit in each.kept.items()}
    return {name: commit for name, commit in kept.items() if not has_hidden_file(commit)}


def _may_deliver(workspace: Workspace, path: str, files: Files) -> bool:
    """A new dot-file may go to the parent, but nothing may go where the child could not look."""
    source = workspace.source
    assert source
    may_write = workspace.access(workspace.root / path) is Access.WRITE
    if not may_write or (path in files and files[path].is_too_large):
        return False
    if source.shows(path):
        return True
    above = (source.root / path, *(source.root / path).parents)
    closest = next(each for each in above if source.rule(each) is Access.HIDDEN)
    return not os.path.lexists(closest)


def _named(conflicts: Iterable[str], ours: Files, theirs: Files) -> list[str]:
    """Where a file meets a folder, git reports the file as `PATH~COMMIT`."""
    known = ours | theirs
    return sorted({path if path in known else path.rsplit("~", 1)[0] for path in conflicts})


def _in_the_way(parent: History, ours: Files, merged: Files) -> list[str]:
    """New paths at which the parent has an ignored file, which no snapshot could bring back."""
    paths = {path: parent.view.root / path for path in merged.keys() - ours.keys()}
    return sorted(path for path, real in paths.items() if real.is_symlink() or real.is_file())


def _publish(parent: History, state: Worktree) -> Worktree:
    """Add a branch to the parent's repository. A workspace that the server made gets one.

    An earlier branch is never moved, because someone may have committed on it.
    """
    assert state.tip
    name = f"{state.branch}-{len(state.kept) + 1}" if state.kept else state.branch
    view, start = parent.view, parent.start
    git_folder = view.root / ".git"
    if start.git_folder and view.root == view.shared:
        git_folder = Path(start.git_folder)
    try:
        if view.is_managed and not os.path.lexists(git_folder):
            with tempfile.TemporaryDirectory(dir=view.tree.path) as scratch:
                checkouts.create_git_folder(Path(scratch, ".git"), "main", {})
                Path(scratch, ".git").rename(git_folder)
        if not (git_folder / "HEAD").exists():
            return state
        checkouts.add_branch(parent.store, git_folder, name, state.tip, start.commit)
    except (Refusal, OSError):
        return state
    return replace(state, kept=state.kept | {name: state.tip})


def _load(own: History) -> Worktree:
    return Worktree(**history.read_json(own.file("worktree")))


def _save(own: History, state: Worktree) -> None:
    write_atomically(own.file("worktree"), json.dumps(asdict(state)))

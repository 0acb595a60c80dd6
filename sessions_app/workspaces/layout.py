"""Turns an agent's `os_env` into folders on disk and their access rules."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path
from typing import NamedTuple

from files.egress.policy import Egress
from files.git import starts, worktrees
from files.workspace import disk
from files.workspace.access import Access, Workspace
from files.workspace.tree import TreeFolder, WorkspaceMissing
from omnigent.core.egress_rules import Rule
from sessions_app.agents.spec import OsEnv, Sandbox

# The file tools run in the server, whose /proc entry holds its keys. Images keep apps in /usr/src.
_NEVER_SHOWN = (Path("/proc"), Path("/dev"), Path("/usr/src"))


class Placement(NamedTuple):
    """How a child's folder follows from its ancestors'."""

    inside: Workspace | None = None  # An ancestor's folder, which takes the place of the tree's.
    branch: str | None = None  # If it gets a worktree of its own.


def prepare_workspace(
    tree: TreeFolder,
    session_id: str,
    os_env: OsEnv,
    folder: Path | None = None,
    hidden: Sequence[Path] = (),
    ceilings: Sequence[OsEnv] = (),
    placement: Placement = Placement(),  # noqa: B008
) -> Workspace:
    """Create any missing folders and return the workspace.

    `folder` is an admin's, and `hidden` holds the server's secrets. The session gets no access that
    any of `ceilings` lacks.
    """
    start = _absolute(os_env.cwd, folder or tree.work)
    if not start.is_relative_to(folder or tree.work):
        folder = start
    os_env = os_env.model_copy(update={"cwd": f"./{start.relative_to(folder or tree.work)}"})
    tree.state(session_id).mkdir(parents=True, exist_ok=True)
    tree.work.mkdir(exist_ok=True)
    shared = folder.resolve() if folder else tree.work
    if not shared.is_dir():
        raise WorkspaceMissing(f"The workspace {folder} is not a folder on this machine")
    never_shown = tuple(path.resolve() for path in (*_NEVER_SHOWN, *hidden))
    rules = dict.fromkeys(never_shown, Access.HIDDEN)
    base_view = Workspace(tree, shared, shared, tree.state(session_id), rules, shared, never_shown)
    if folder:
        readable = base_view.with_access([shared], Access.READ)
        tree.once(base_view.history, partial(starts.record_folder, readable))
    above = placement.inside
    root = above.root if above and above.shared == shared else shared

    def view(of: Path, is_copy: bool = False) -> Workspace:
        base = replace(base_view, root=of, git_folders=_git_folders(base_view, of))
        views = (_apply_os_env(base, each, is_copy) for each in (os_env, *ceilings))
        return reduce(Workspace.within, views)

    workspace, private = view(root), tree.private(session_id)
    if os_env.fork:
        workspace = view(tree.once(private, partial(disk.copy, workspace)), is_copy=True)
    elif placement.branch:
        create = partial(worktrees.create, workspace, session_id, placement.branch)
        tree.once(private, create, lock=session_id)  # Siblings fill theirs at the same time.
        in_copy = root != shared and above is not None and above.source is None
        workspace = _as_worktree(view(private, in_copy), workspace)
    _make_writable_paths(workspace, os_env)
    if os_env.start_in_scratch:
        workspace = replace(workspace, cwd=private).with_access([private], Access.WRITE)
    disk.make_folder(workspace.cwd)
    return workspace


def _as_worktree(view: Workspace, source: Workspace) -> Workspace:
    """It lacks the parent's hidden dot-files, so any that it has are the agent's own."""
    hidden = {} if view.shows(".git") else {view.root / ".git": Access.HIDDEN}
    return replace(view, source=source, dot_folders=(), rules={**view.rules, **hidden})


def _git_folders(base_view: Workspace, root: Path) -> dict[Path, Access]:
    """The folders outside `root` that its `.git` refers to."""
    start = starts.load(base_view.history)
    if root != base_view.shared:
        objects = starts.origin_store(base_view.history).path / "objects"
        return {objects: Access.READ} if start.commit else {}
    if start.git_folder is None:
        return {}
    main = Path(start.git_folder)
    return {main: Access.WRITE, main / "config": Access.READ, main / "hooks": Access.READ}


def _apply_os_env(base_view: Workspace, os_env: OsEnv, is_copy: bool) -> Workspace:
    sandbox, root, cwd = os_env.sandbox, base_view.root, _absolute(os_env.cwd, base_view.root)
    base_view = replace(base_view, cwd=cwd, passthrough=sandbox.env_passthrough)
    if not sandbox.enabled:
        return replace(base_view, sandboxed=False).with_access([root], Access.WRITE)

    def named(paths: Sequence[str]) -> list[Path]:
        return [_absolute(path, cwd) for path in paths]

    writes = named([*sandbox.write_paths, *sandbox.write_files])
    if os_env.fork:
        writes = (writes or [cwd]) if is_copy else []
    workspace = replace(
        base_view,
        dot_folders=(root, cwd),
        dot_files=sandbox.cwd_allow_hidden,
        network=sandbox.allow_network and not sandbox.egress_rules,
        egress=_egress(sandbox),
    )
    workspace = workspace.with_access(writes, Access.WRITE)
    workspace = workspace.with_access([root, cwd, *named(sandbox.read_paths)], Access.READ)
    masks = named(sandbox.mask_paths)
    masks += [Path(os.path.realpath(path)) for path in masks]
    rules = {**workspace.rules, **dict.fromkeys(masks, Access.HIDDEN)}
    return _with_tracked_files(replace(workspace, rules=rules))


def _with_tracked_files(workspace: Workspace) -> Workspace:
    """Whoever may see `.git` sees the starting commit's dot-files, but not what lay beside them."""
    start, root = starts.load(workspace.history), workspace.root
    if not (start.tracked and workspace.shows(".git")):
        return workspace
    beside = {root / path: Access.HIDDEN for path in start.untracked if not workspace.shows(path)}
    tracked = frozenset(root / path for path in start.tracked)
    return replace(workspace, tracked=tracked, rules=beside | dict(workspace.rules))


def _egress(sandbox: Sandbox) -> Egress | None:
    rules = tuple(map(Rule.parse, sandbox.egress_rules))
    return Egress(rules, sandbox.egress_allow_private_destinations) if rules else None


def _make_writable_paths(workspace: Workspace, os_env: OsEnv) -> None:
    """Only what exists can be mounted."""
    for name in (*os_env.sandbox.write_paths, *os_env.sandbox.write_files):
        path = _absolute(name, workspace.cwd)
        managed = path.is_relative_to(workspace.root) and workspace.access(path) is Access.WRITE
        if managed and not os.path.lexists(path):
            if name in os_env.sandbox.write_files:
                disk.write(workspace, str(path), b"")
            else:
                disk.make_folder(path)


def _absolute(path: str, base: Path) -> Path:
    return Path(os.path.normpath(base / os.path.expanduser(path)))  # noqa: PTH111

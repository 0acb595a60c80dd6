"""From an agent's `os_env` to folders on disk, and the rules for using them."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path

from files.workspace import changes, disk
from files.workspace.access import Access, Workspace
from files.workspace.tree import TreeFolder, WorkspaceMissing
from sessions_app.agents.spec import OsEnv

# The file tools run in the server, whose /proc entry holds its keys. Images keep apps in /usr/src.
_NEVER_SHOWN = (Path("/proc"), Path("/dev"), Path("/usr/src"))


def lay_out(
    tree: TreeFolder,
    session_id: str,
    os_env: OsEnv,
    folder: Path | None = None,
    hidden: Sequence[Path] = (),
    ceilings: Sequence[OsEnv] = (),
) -> Workspace:
    """Make what is missing on disk.

    `folder` is an admin's, and `hidden` holds the server's secrets. The session gets no access that
    any of `ceilings` lacks.
    """
    start = _absolute(os_env.cwd, folder or tree.work)
    if not start.is_relative_to(folder or tree.work):
        folder = start
    os_env = os_env.model_copy(update={"cwd": f"./{start.relative_to(folder or tree.work)}"})
    tree.state(session_id).mkdir(parents=True, exist_ok=True)
    tree.work.mkdir(exist_ok=True)
    root = (folder or tree.work).resolve()
    if not root.is_dir():
        raise WorkspaceMissing(f"The workspace {folder} is not a folder on this machine")
    rules = {path.resolve(): Access.HIDDEN for path in (*_NEVER_SHOWN, *hidden)}
    blank = Workspace(tree, root, root, tree.state(session_id), rules)
    if folder:
        record = partial(changes.record_baseline, blank.granting([root], Access.READ))
        blank = replace(blank, baseline=tree.once(tree.baseline(root), record))

    def view(of: Path) -> Workspace:
        views = (_ruled(replace(blank, root=of), each, of != root) for each in (os_env, *ceilings))
        return reduce(Workspace.within, views)

    workspace, private = view(root), tree.private(session_id)
    if os_env.fork:
        workspace = view(tree.once(private, partial(disk.copy, workspace)))
    _make_writable_paths(workspace, os_env)
    if os_env.start_in_scratch:
        workspace = replace(workspace, cwd=private).granting([private], Access.WRITE)
    disk.make_folder(workspace.cwd)
    return workspace


def _ruled(blank: Workspace, os_env: OsEnv, is_copy: bool) -> Workspace:
    sandbox, root, cwd = os_env.sandbox, blank.root, _absolute(os_env.cwd, blank.root)
    blank = replace(blank, cwd=cwd, passthrough=sandbox.env_passthrough)
    if not sandbox.enabled:
        return replace(blank, sandboxed=False).granting([root], Access.WRITE)

    def named(paths: Sequence[str]) -> list[Path]:
        return [_absolute(path, cwd) for path in paths]

    writes = named([*sandbox.write_paths, *sandbox.write_files])
    if os_env.fork:
        writes = (writes or [cwd]) if is_copy else []
    workspace = replace(
        blank,
        dot_folders=(root, cwd),
        dot_files=sandbox.cwd_allow_hidden,
        network=sandbox.allow_network,
    )
    workspace = workspace.granting(writes, Access.WRITE)
    workspace = workspace.granting([root, cwd, *named(sandbox.read_paths)], Access.READ)
    masks = named(sandbox.mask_paths)
    masks += [Path(os.path.realpath(path)) for path in masks]
    return replace(workspace, rules={**workspace.rules, **dict.fromkeys(masks, Access.HIDDEN)})


def _make_writable_paths(workspace: Workspace, os_env: OsEnv) -> None:
    """Only what exists can be mounted."""
    for name in (*os_env.sandbox.write_paths, *os_env.sandbox.write_files):
        path = _absolute(name, workspace.cwd)
        ours = path.is_relative_to(workspace.root) and workspace.access(path) is Access.WRITE
        if ours and not os.path.lexists(path):
            if name in os_env.sandbox.write_files:
                disk.write(workspace, str(path), b"")
            else:
                disk.make_folder(path)


def _absolute(path: str, base: Path) -> Path:
    return Path(os.path.normpath(base / os.path.expanduser(path)))  # noqa: PTH111

"""From an agent's `os_env` to the workspace that one of its sessions works in."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from files.workspace import changes, disk
from files.workspace.access import Access, Workspace
from files.workspace.tree import TreeFolder
from omnigent.core.errors import Refusal
from sessions_app.agents.spec import OsEnv

# The file tools run in the server, whose own /proc entry holds its keys.
_NEVER_SHOWN = (Path("/proc"), Path("/dev"), Path("/usr/src"))


class WorkspaceMissing(Refusal):
    status, code = 410, "workspace_missing"


def lay_out(
    tree: TreeFolder,
    session_id: str,
    os_env: OsEnv,
    folder: Path | None = None,
    hidden: Sequence[Path] = (),
) -> Workspace:
    """Make what is missing on disk. `folder` is an admin's; `hidden` holds the server's secrets."""
    start = _absolute(os_env.cwd, folder or tree.work)
    if not start.is_relative_to(folder or tree.work):
        folder = start
    cwd = start.relative_to(folder or tree.work)
    tree.state(session_id).mkdir(parents=True, exist_ok=True)
    tree.work.mkdir(exist_ok=True)
    root = (folder or tree.work).resolve()
    if not root.is_dir():
        raise WorkspaceMissing(f"The workspace {folder} is not a folder on this machine")
    blank = Workspace(
        tree=tree,
        root=root,
        cwd=root,
        state=tree.state(session_id),
        rules={path.resolve(): Access.HIDDEN for path in (*_NEVER_SHOWN, *hidden)},
        sandboxed=os_env.sandbox.enabled,
        network=os_env.sandbox.allow_network,
        passthrough=os_env.sandbox.env_passthrough,
        dot_files=os_env.sandbox.cwd_allow_hidden,
    )
    if folder:
        whole = blank.granting([root], Access.READ)
        baseline = tree.once(tree.baseline(root), partial(changes.record_baseline, whole))
        blank = replace(blank, baseline=baseline)
    workspace = _ruled(blank, os_env, cwd)
    private = tree.private(session_id)
    if os_env.fork:
        tree.once(private, partial(disk.copy, workspace))
        workspace = _ruled(replace(blank, root=private), os_env, cwd)
    elif os_env.start_in_scratch:
        rules = {**workspace.rules, private: Access.WRITE}
        workspace = replace(workspace, cwd=private, rules=rules)
    disk.make_folder(workspace.cwd)
    return workspace


def _ruled(blank: Workspace, os_env: OsEnv, below_root: Path) -> Workspace:
    sandbox, root, cwd = os_env.sandbox, blank.root, blank.root / below_root
    if not sandbox.enabled:
        return replace(blank, cwd=cwd).granting([root], Access.WRITE)

    def named(paths: Sequence[str]) -> list[Path]:
        return [_absolute(path, cwd) for path in paths]

    folders = named(sandbox.write_paths or (["."] if os_env.fork else []))
    files = named(sandbox.write_files)
    workspace = replace(blank, cwd=cwd, dot_folders=(root, cwd))
    workspace = workspace.granting([*folders, *files], Access.WRITE)
    workspace = workspace.granting([root, cwd, *named(sandbox.read_paths)], Access.READ)
    for path in (*folders, *files):  # Only what exists can be mounted.
        if path.is_relative_to(root) and not os.path.lexists(path):
            disk.write(workspace, str(path), b"") if path in files else disk.make_folder(path)
    masks = named(sandbox.mask_paths)
    masks += [Path(os.path.realpath(path)) for path in masks]
    return replace(workspace, rules={**workspace.rules, **dict.fromkeys(masks, Access.HIDDEN)})


def _absolute(path: str, base: Path) -> Path:
    return Path(os.path.normpath(base / os.path.expanduser(path)))  # noqa: PTH111

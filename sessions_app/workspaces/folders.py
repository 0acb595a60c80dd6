"""Opens a session's workspace for its agent or for a user, and deletes it."""

import hashlib
import logging
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path

from django.conf import settings
from django.contrib.auth.models import User

from files import blobs
from files.git import history
from files.git.store import GitMissing
from files.models import File
from files.workspace import disk
from files.workspace.access import Access, Workspace
from files.workspace.tree import TreeFolder, remove
from omnigent.core.errors import Forbidden, Invalid, NotFound, Refusal, TooLarge
from sessions_app.accounts import access
from sessions_app.agents.privileges import leaves_workspace
from sessions_app.agents.spec import OsEnv
from sessions_app.models import Agent, Session
from sessions_app.policies.sandboxing import apply_sandbox_policies
from sessions_app.workspaces.layout import Placement, prepare_workspace

log = logging.getLogger(__name__)

ATTACHMENTS = "attachments"


def check_requested_folder(user: User, path: str | None, parent: Session | None) -> str | None:
    """Check the `workspace` that a new session asks for, and return the server's folder, if any."""
    if not path or (parent and path == parent.root.workspace):
        return None
    if not user.is_superuser:
        raise Forbidden(
            "workspace: only an admin may have a session work in a folder of the server."
        )
    if not Path(path).is_absolute() or not os.path.isdir(path):  # noqa: PTH112
        raise Invalid(f"workspace: {path} is not the absolute path of a folder on the server.")
    if any(Path(path).resolve().is_relative_to(secret) for secret in _server_data_folders()):
        raise Invalid(f"workspace: {path} is in the server's own data.")
    if parent:
        raise Invalid("workspace: a child works in its parent's; leave the field out.")
    return str(Path(path).resolve())


def workspace_of(session: Session, os_env: OsEnv) -> Workspace:
    """Return the workspace, created on disk and with the session's attachments in it."""
    tree = tree_folder(session.root_id)
    root = _root_of(session)
    folder = Path(root.folder) if root.folder else None
    ceilings = list(_ceilings(session, root))
    workspace = prepare_workspace(
        tree,
        session.id,
        apply_sandbox_policies(session, os_env),
        folder,
        _server_data_folders(),
        ceilings,
        _placement(session, os_env),
    )
    if not Session.objects.filter(id=session.id).exists():  # Deleted while we made the folders.
        free(session.root_id, [session.id] if Session.objects.filter(id=root.id) else [root.id])
        raise NotFound(f"Session {session.id} not found.")
    if session.spec().os_env:
        _place_attachments(session, workspace)
    return workspace


def agent_workspace(session: Session) -> Workspace:
    """Raises `NotFound` if the session's agent has no `os_env`."""
    access.require_agent_access(session)
    if (os_env := session.spec().os_env) is None:
        raise NotFound(f"Session {session.id} has no workspace: its agent has no os_env.")
    return workspace_of(session, os_env)


def has_workspace(session: Session) -> bool:
    """Whether its agent or its team works on files."""
    return bool(session.spec().os_env or _root_of(session).repository or _team_os_envs(session))


def team_workspace(session: Session) -> Workspace:
    """The agent's workspace or, if it has no `os_env`, what all of its team's agents may read.

    In a repository, a child with no such team has its parent's view.
    """
    if os_env := session.spec().os_env:
        return workspace_of(session, os_env)
    views = [workspace_of(session, each) for each in _team_os_envs(session)]
    if not views:
        if _root_of(session).repository:
            return (
                team_workspace(session.parent) if session.parent else workspace_of(session, OsEnv())
            )
        raise NotFound(f"Session {session.id} has no workspace: its team has no os_env.")
    return reduce(Workspace.within, (each for each in views if each.root == views[0].root))


def workspace_for_user(session: Session, user: User) -> Workspace:
    """Return the workspace as `user` may browse it, with nothing outside its root.

    Its owner can read and change all of it. Others see what the agent sees; in an admin's folder
    they can also change only what the agent can.
    """
    access.require_agent_access(session)
    workspace = team_workspace(session)
    root, managed = workspace.root, workspace.is_managed
    view = replace(workspace, cwd=root).confined()
    if root == workspace.tree.private(session.id):  # A copy, which lacks what is hidden.
        return view.with_access([root], Access.WRITE)
    if user.pk == session.owner_id and (managed or user.is_superuser):
        return view.whole()
    return view.with_access([root], Access.WRITE) if managed else view


def has_worktree(session: Session, os_env: OsEnv | None) -> bool:
    """A top-level session has no parent to merge into, so it works in the workspace itself."""
    return bool(session.parent_id and os_env and os_env.worktree)


def attachment_path(file: File) -> str:
    """Return a file's path relative to the agent's working folder. Copies share one path."""
    name = file.name.replace("/", "_").encode()[-255:].decode(errors="ignore")
    return f"{ATTACHMENTS}/{file.blob[-8:]}/{name}"


def free(root_id: str, session_ids: Sequence[str]) -> None:
    """Remove what deleted sessions had on disk. An admin's folder is never removed."""
    tree = tree_folder(root_id)
    if root_id in session_ids:
        remove(tree.path)
    for session_id in session_ids:
        remove(tree.private(session_id))
        remove(tree.state(session_id))


def tree_folder(root_id: str) -> TreeFolder:
    return TreeFolder(settings.WORKSPACES_DIR / root_id)


def _server_data_folders() -> list[Path]:
    return [settings.DATA_DIR, settings.WORKSPACES_DIR]


def _team_os_envs(session: Session) -> list[OsEnv]:
    """For a session with no `os_env`: read-only versions of those of the agents below it."""
    specs = list(session.spec().descendants())
    if session.parent_id is None and session.tree_size > 1:
        others = Session.objects.filter(root=session).exclude(agent=session.agent_id)
        for agent in Agent.objects.filter(id__in=others.values("agent")).order_by("id"):
            top = agent.definition().spec
            specs += [top, *top.descendants()]
    read_only = {"write_paths": (), "write_files": ()}
    found = [
        OsEnv(cwd=spec.os_env.cwd, sandbox=spec.os_env.sandbox.model_copy(update=read_only))
        for spec in specs
        if spec.os_env
    ]
    return sorted(dict.fromkeys(found), key=lambda each: leaves_workspace(each.cwd))


def _root_of(session: Session) -> Session:
    return session.root if session.parent_id else session


def _placement(session: Session, os_env: OsEnv) -> Placement:
    """A worktree is made from its parent's files. Other children share the closest worktree."""
    if has_worktree(session, os_env):
        assert session.parent
        name = re.sub(r"[^A-Za-z0-9]+", "-", session.agent_name).strip("-")[:40] or "agent"
        above = workspace_of(session.parent, session.parent.spec().os_env or OsEnv())
        return Placement(above, f"omnigent/{name}-{session.id[-8:]}")
    ancestor = session
    while ancestor.depth > 1 and ancestor.parent:
        ancestor = ancestor.parent
        if (theirs := ancestor.spec().os_env) and theirs.worktree:
            return Placement(workspace_of(ancestor, theirs))
    return Placement()


def _ceilings(session: Session, root: Session) -> Iterator[OsEnv]:
    """An agent that a model wrote, or that an editor added, gets no more than those above it."""
    is_untrusted = session.agent_id != root.agent_id and not session.agent.definition().trusted
    above = session
    while (is_untrusted or session.confined) and above.parent:
        above = above.parent
        os_env = above.spec().os_env or (OsEnv() if above == root and root.folder else None)
        is_other_agent = above.agent_id != session.agent_id
        if os_env and (
            (is_untrusted and is_other_agent) or (session.confined and not above.confined)
        ):
            yield apply_sandbox_policies(above, os_env)


def _place_attachments(session: Session, workspace: Workspace) -> None:
    """Write each attachment only once, so that the agent's edits to it are kept."""
    target = replace(workspace, rules={workspace.cwd / ATTACHMENTS: Access.WRITE})
    for file in session.files.filter(produced=False, from_tool=False):
        path = workspace.cwd / attachment_path(file)
        placed = workspace.tree.path / "placed" / hashlib.sha256(bytes(path)).hexdigest()
        try:
            workspace.tree.once(placed, partial(_place, target, path, file))
        except Refusal as refusal:
            log.warning("Session %s: an attachment is left out: %s", session.id, refusal.message)


def _place(workspace: Workspace, path: Path, file: File, marker: Path) -> None:
    content = blobs.read(file.blob)
    if path.is_relative_to(workspace.root):
        with suppress(GitMissing, TooLarge), history.opened(workspace) as past:
            past.add_attachment(str(path.relative_to(workspace.root)), content)
    if not os.path.lexists(path):  # A fork or a worktree may have brought it along, with edits.
        disk.write(workspace, str(path), content)

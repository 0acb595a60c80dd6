"""Each session's workspace: as its agent has it, as a person sees it, and freeing it."""

import hashlib
import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from django.conf import settings
from django.contrib.auth.models import User

from files import blobs
from files.models import File
from files.workspace import disk
from files.workspace.access import Access, Workspace
from files.workspace.tree import TreeFolder, remove
from omnigent.core.errors import Forbidden, Invalid, NotFound, Refusal
from sessions_app import access
from sessions_app.agents.spec import OsEnv
from sessions_app.models import Session
from sessions_app.policies.sandboxing import enforced
from sessions_app.workspace_layout import lay_out

log = logging.getLogger(__name__)

ATTACHMENTS = "attachments"


def own_folder(user: User, path: str) -> str:
    """Check the folder that a new tree is asked to work in."""
    if not user.is_superuser:
        raise Forbidden(
            "workspace: only an admin may have a session work in a folder of the server."
        )
    if not Path(path).is_absolute() or not os.path.isdir(path):  # noqa: PTH112
        raise Invalid(f"workspace: {path} is not the absolute path of a folder on the server.")
    if any(Path(path).resolve().is_relative_to(secret) for secret in _secrets()):
        raise Invalid(f"workspace: {path} is in the server's own data.")
    return str(Path(path).resolve())


def workspace_of(session: Session, os_env: OsEnv) -> Workspace:
    """Ready for use, with the session's attachments in it."""
    tree = _tree(session.root_id)
    root = session.root if session.parent_id else session
    folder = Path(root.folder) if root.folder else None
    ceilings = list(_ceilings(session, root))
    workspace = lay_out(tree, session.id, enforced(session, os_env), folder, _secrets(), ceilings)
    if not Session.objects.filter(id=session.id).exists():  # Else nobody would free what we made.
        free(session.root_id, [session.id] if Session.objects.filter(id=root.id) else [root.id])
        raise NotFound(f"Session {session.id} not found.")
    if session.spec().os_env:
        _place_attachments(session, workspace)
    return workspace


def agents_view(session: Session) -> Workspace:
    """Raises `NotFound` if the session's agent has no workspace."""
    access.require_use(session)
    if (os_env := session.spec().os_env) is None:
        raise NotFound(f"Session {session.id} has no workspace: its agent has no os_env.")
    return workspace_of(session, os_env)


def seen_by(session: Session, user: User) -> Workspace:
    """The workspace from its root, and nothing outside it.

    Its owner can read and change all of it. Others see what the agent sees; in an admin's folder
    they can also change only what the agent can.
    """
    workspace = agents_view(session)
    root, ours = workspace.root, workspace.baseline is None
    view = replace(workspace, cwd=root).confined()
    if root == workspace.tree.private(session.id):  # A copy, which lacks what is hidden.
        return view.granting([root], Access.WRITE)
    if user.pk == session.owner_id and (ours or user.is_superuser):
        rules = {path: Access.HIDDEN for path in _secrets() if path.is_relative_to(root)}
        return replace(view, rules=rules, dot_folders=()).granting([root], Access.WRITE)
    return view.granting([root], Access.WRITE) if ours else view


def attachment_path(file: File) -> str:
    """Where a file appears, from the agent's working folder. Its copies share the place."""
    name = file.name.replace("/", "_").encode()[-255:].decode(errors="ignore")
    return f"{ATTACHMENTS}/{file.blob[-8:]}/{name}"


def free(root_id: str, session_ids: Sequence[str]) -> None:
    """Remove what deleted sessions had on disk. An admin's folder is not among it."""
    tree = _tree(root_id)
    if root_id in session_ids:
        remove(tree.path)
    for session_id in session_ids:
        remove(tree.private(session_id))
        remove(tree.state(session_id))


def _tree(root_id: str) -> TreeFolder:
    return TreeFolder(settings.WORKSPACES_DIR / root_id)


def _secrets() -> list[Path]:
    return [settings.DATA_DIR, settings.WORKSPACES_DIR]


def _ceilings(session: Session, root: Session) -> Iterator[OsEnv]:
    """An agent that a model or a guest brings into a tree gets no more than those above it."""
    if session.agent_id == root.agent_id or session.agent.definition().trusted:
        return
    above = session
    while above.parent:
        above = above.parent
        os_env = above.spec().os_env or (OsEnv() if above == root and root.folder else None)
        if os_env and above.agent_id != session.agent_id:
            yield enforced(above, os_env)


def _place_attachments(session: Session, workspace: Workspace) -> None:
    """Once each, so that what the agent then does to them stands."""
    target = replace(workspace, rules={workspace.cwd / ATTACHMENTS: Access.WRITE})
    for file in session.files.filter(produced=False):
        path = workspace.cwd / attachment_path(file)
        placed = workspace.tree.path / "placed" / hashlib.sha256(bytes(path)).hexdigest()
        try:
            workspace.tree.once(placed, partial(_place, target, path, file))
        except Refusal as refusal:
            log.warning("Session %s: an attachment is left out: %s", session.id, refusal.message)


def _place(workspace: Workspace, path: Path, file: File, marker: Path) -> None:
    disk.write(workspace, str(path), blobs.read(file.blob))

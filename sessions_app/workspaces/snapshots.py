"""A session's snapshots: listing them, restoring one, and starting a fork from one."""

from contextlib import suppress

from django.contrib.auth.models import User

from files.git import checkouts, history, starts
from files.git.history import Snapshot
from files.workspace.access import Workspace
from omnigent.core.db import release_connection
from omnigent.core.errors import Conflict, NotFound, Refusal
from omnigent.core.text import Json, clean
from sessions_app.lifecycle.transactions import locked
from sessions_app.models import Session
from sessions_app.wire import events
from sessions_app.workspaces import folders


def listed(view: Workspace) -> list[Snapshot]:
    """Oldest first."""
    with history.opened(view) as past:
        return past.snapshots


def restore(
    session: Session, user: User, snapshot_id: str | None = None, response_id: str | None = None
) -> Json:
    """Put the files back as they were at a snapshot, or when a response ended."""
    view = folders.workspace_for_user(session, user)
    if Session.objects.filter(Session.BUSY, root=session.root_id).exists():
        raise Conflict("The team is at work on these files. Wait for it or stop it, then restore.")
    at = _ended_at(session, response_id) if response_id else 0
    release_connection()
    with history.opened(view) as past:
        snapshot = past.as_of(at, response_id) if response_id else past.find(str(snapshot_id))
        undo, restored, skipped = past.restore(snapshot, user.username)
    with locked(session.root_id) as tree:
        tree.emit(tree.session(session.id), events.WorkspaceChanged(session.id))
    return clean({"undo_snapshot_id": undo.id, "restored": restored, "skipped": skipped})


def copy_to_fork(source: Session, user: User, response_id: str | None, copy: Session) -> Json:
    """Give a fork the files that `user` may read. Returns the fields to set on it."""
    try:
        if not folders.has_workspace(source):
            return {}
    except Refusal:  # Its sub-agent is gone from the agent, so nothing says what may be read.
        return {}
    view = folders.workspace_for_user(source, user)
    at = _ended_at(source, response_id) if response_id else 0
    repository = source.root.repository
    release_connection()
    with history.opened(view) as past:
        last = past.as_of(at, response_id) if response_id else None
        tree = folders.tree_folder(copy.id)
        checkouts.fork(past, last, tree, may_read_origin=view.is_managed or user.is_superuser)
    if not (repository and starts.load(tree.history(tree.work)).commit):
        return {}
    return {"repository": repository | ({} if user.pk == source.owner_id else {"secret": None})}


def instructions(session: Session) -> dict[str, str]:
    """The instruction files as they were at the start, so that no agent can rewrite a prompt."""
    with suppress(Refusal):
        return clean(starts.instructions(folders.team_workspace(session)))
    return {}


def _ended_at(session: Session, response_id: str) -> float:
    """A fork has its source's items, and none of its turns."""
    if turn := session.turns.filter(id=response_id).first():
        return turn.finished_at.timestamp() if turn.finished_at else float("inf")
    if item := session.items.filter(response_id=response_id).order_by("seq").last():
        return item.created_at.timestamp()
    raise NotFound(f"This session has no response {response_id}.")

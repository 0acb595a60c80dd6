"""Accepting a message for a session."""

from collections.abc import Sequence
from typing import Any

from files.models import File
from omnigent.core.errors import Conflict, Invalid
from omnigent.core.text import Json
from sessions_app import content, wire
from sessions_app.coordination import presence
from sessions_app.lifecycle import budgets, scheduling, transcript
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Item, Session

TITLE_LENGTH = 60


def post(tree: Tree, session: Session, data: Json, **options: Any) -> Item:
    """Store a user's message, and promise it a response. Raises as `check` does.

    The options are those of `deliver`.
    """
    check(tree, session, data)
    return take(tree, session, data, **options)


def check(tree: Tree, session: Session, data: Json) -> None:
    """Raises `Conflict` (closed), `Invalid` (empty, unknown file) or `Unavailable` (no runner)."""
    require_open(session)
    text, named = wire.message_text(data), set(content.file_ids(data))
    if not text.strip() and not named:
        raise Invalid("The message is empty.")
    if named:
        found = File.objects.filter(session=session, id__in=named).values_list("id", flat=True)
        if missing := named.difference(found):
            raise Invalid(f"This session has no file {min(missing)}. Upload it first.")
    scheduling.require_runner(tree, session)


def take(tree: Tree, session: Session, data: Json, **options: Any) -> Item:
    """`post` for a message that has passed `check`."""
    entitle(tree, session, data)
    if session.status == Session.Status.FAILED:  # It is paused, or its children may be.
        budgets.go_on(tree)  # A new version of the agent may have raised the budget.
    if session.paused:  # The sender would otherwise wait in silence.
        tree.emit(session, "session.status", status=session.status, error=session.error)
    return deliver(tree, session, data, **options)


def entitle(tree: Tree, session: Session, data: Json) -> None:
    """A session with no title takes it from its first message, unless a sibling has that one."""
    if session.title is None and wire.message_text(data).strip():
        first = next(b["text"] for b in data["content"] if b.get("text", "").strip())
        title = " ".join(first[:1000].split())
        if len(title) > TITLE_LENGTH:  # Cut at a space, if one is near.
            space = title.rfind(" ", TITLE_LENGTH - 15, TITLE_LENGTH)
            title = title[: space if space > 0 else TITLE_LENGTH - 1] + "…"
        siblings = Session.objects.filter(parent_id=session.parent_id, closed=False)
        if session.parent_id and (session.outside or siblings.filter(title=title).exists()):
            return
        tree.change(session, title=title)
        tree.emit(session, "session.title", title=session.title)


def deliver(
    tree: Tree,
    session: Session,
    data: Json,
    *,
    author: str | None = None,
    tools: Sequence[str] = (),
    model: str | None = None,
    aside: bool = False,
) -> Item:
    """`post` for a message that the server made, which needs no checks."""
    presence.revive(tree, session)
    item = transcript.add_input(tree, session, data, author)
    scheduling.wake(tree, session, message=not aside, aside=aside, tools=list(tools), model=model)
    return item


def require_open(session: Session) -> None:
    if session.closed:
        raise Conflict(f"Session {session.id} is closed and takes no more messages.")

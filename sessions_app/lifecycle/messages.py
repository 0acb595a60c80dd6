"""Accepting a message for a session."""

from typing import Any

from files.models import File
from omnigent.core.errors import Invalid
from omnigent.core.text import Json
from sessions_app import content, wire
from sessions_app.lifecycle import budgets, inputs, scheduling, sessions, status
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Item, Session


def post(tree: Tree, session: Session, data: Json, **options: Any) -> Item:
    """Store a user's message, and promise it a response. Raises as `check` does.

    The options are `steer` and those of `inputs.deliver`.
    """
    check(tree, session, data)
    return accept(tree, session, data, **options)


def check(tree: Tree, session: Session, data: Json, *, needs_runner: bool = True) -> None:
    """Raises `Conflict` (closed), `Invalid` (empty, unknown file) or `Unavailable` (no runner)."""
    session.require_open()
    text, named = wire.message_text(data), set(content.file_ids(data))
    if not text.strip() and not named:
        raise Invalid("The message is empty.")
    if named:
        found = File.objects.filter(session=session, id__in=named).values_list("id", flat=True)
        if missing := named.difference(found):
            raise Invalid(f"This session has no file {min(missing)}. Upload it first.")
    if needs_runner:
        scheduling.require_runner(tree, session)
    else:
        scheduling.assign_runner(tree, session)


def accept(
    tree: Tree, session: Session, data: Json, *, steer: bool = False, **options: Any
) -> Item:
    """`post` for a message that has passed `check`."""
    sessions.set_default_title(tree, session, data)
    # It is paused, or its children may be. A new version of the agent may have raised the budget.
    if session.status == Session.Status.FAILED and not budgets.resume(tree) and session.paused:
        status.announce(tree, session)  # The sender would otherwise wait in silence.
    kind = inputs.Kind.STEER if steer else inputs.Kind.MESSAGE
    return inputs.deliver(tree, session, data, kind, **options)

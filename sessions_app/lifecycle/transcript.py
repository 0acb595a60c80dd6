"""Adding items to a session."""

from collections.abc import Iterable

from omnigent.core.ids import new_id
from omnigent.core.prepared import insert, insert_all, new
from omnigent.core.text import Json
from sessions_app import wire
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Item, Session, Turn
from sessions_app.wire import events

PREVIEW_LENGTH = 150


def add(
    tree: Tree,
    session: Session,
    type_: str,
    data: Json,
    *,
    turn: Turn | None = None,
    private: Json | None = None,
    author: str | None = None,
    response_id: str | None = None,
    outcome: str | None = None,
    cause: str | None = None,
) -> Item:
    """Store an item with no event. Unless it is part of `turn`, it is for the next turn to see."""
    item = new(
        Item,
        session_id=session.id,
        round=turn.round if turn else session.round + 1,
        response_id=turn.id if turn else response_id or f"turn_{new_id()}",
        type=type_,
        outcome=outcome,
        data=data,
        private=private,
        cause=cause,
        created_by=author,
        created_at=tree.now,
    )
    insert(item)
    tree.index_items([item])
    if type_ == "message" and cause != Item.Cause.INTERRUPT and outcome is None:
        tree.change(session, preview=wire.message_text(data)[:PREVIEW_LENGTH])
    return item


def add_input(
    tree: Tree,
    session: Session,
    data: Json,
    author: str | None = None,
    turn: Turn | None = None,
    cause: str | None = None,
) -> Item:
    """Store and stream a user message. It starts no turn."""
    item = add(tree, session, "message", data, author=author, turn=turn, cause=cause)
    tree.emit(session, events.InputConsumed(item))
    return item


def add_output(
    tree: Tree,
    session: Session,
    type_: str,
    data: Json,
    turn: Turn | None = None,
    private: Json | None = None,
    outcome: str | None = None,
) -> Item:
    """Store and stream anything but a user message."""
    item = add(tree, session, type_, data, turn=turn, private=private, outcome=outcome)
    tree.emit(session, events.OutputItemDone(item))
    return item


def add_resource_event(
    tree: Tree,
    session: Session,
    event_type: str,
    kind: str,
    resource_id: str,
    resource: Json | None,
) -> None:
    """Note for people, and not for the model, that a file or a child came or went."""
    data = {
        "event_type": event_type,
        "resource_type": kind,
        "resource_id": resource_id,
        "resource": resource,
    }
    add(tree, session, "resource_event", data)


def add_initial_items(
    tree: Tree,
    session: Session,
    items: Iterable[tuple[str, Json]],
    author: str | None = None,
    response_id: str = "seed",
) -> None:
    """Store earlier history, which no turn of this session has made."""
    rows = [
        Item(
            session_id=session.id,
            round=session.round,
            response_id=response_id,
            type=type_,
            outcome=data.pop("outcome", None),
            data=data,
            created_by=author,
        )
        for type_, data in items
    ]
    if rows:
        insert_all(rows)
        keys = dict(session.items.values_list("id", "seq"))
        for row in rows:
            row.seq = keys[row.id]
        tree.index_items(rows)

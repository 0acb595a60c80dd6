"""Putting an approval or a question to a person, on a session and all its ancestors."""

from datetime import timedelta
from typing import Any

from django.db.models import QuerySet

from omnigent.core.prepared import prepared
from omnigent.core.text import Json
from sessions_app import wire
from sessions_app.lifecycle import calls, hooks
from sessions_app.lifecycle.states import move
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Call, Dispatch, Elicitation, Session, Turn
from sessions_app.wire import events


def ask(
    tree: Tree,
    session: Session,
    kind: str,
    message: str,
    *,
    timeout: float,
    turn: Turn | None = None,
    call: Call | None = None,
    params: Json | None = None,
) -> Elicitation:
    """Open a request. `call`, if given, waits for the answer; `resolve` acts on that."""
    lineage = list(tree.lineage(session))
    tasks = Dispatch.objects.filter(child__in=lineage, state=Dispatch.State.RUNNING)
    task_ids = dict(tasks.values_list("parent_id", "id"))
    asked = Elicitation.objects.create(
        session=session,
        turn=turn,
        call=call,
        kind=kind,
        message=message,
        params=params or {},
        audience={member.id: task_ids.get(member.id) for member in lineage},
        expires_at=tree.now + timedelta(seconds=min(timeout, 365 * 86400)),
    )
    if call:
        calls.wait(tree, call)
    for member in lineage:
        tree.emit(member, wire.elicitation_event(asked, member.id))
    hooks.person_asked.send(tree, asked)
    return asked


def close(
    tree: Tree, asked: Elicitation, state: str, answer: Any = None, by: str | None = None
) -> None:
    move(asked, state, content=answer, answered_by=by, resolved_at=tree.now)
    action = Elicitation.State.CANCEL if state == Elicitation.State.EXPIRED else state
    for member in tree.lineage(tree.session(asked.session_id)):
        tree.emit(member, events.ElicitationResolved(elicitation_id=asked.id, action=action))


def resolve(
    tree: Tree, asked: Elicitation, state: str, answer: Any = None, by: str | None = None
) -> None:
    """`close` a request, and let whatever waits for it go on."""
    close(tree, asked, state, answer, by)
    hooks.elicitation_resolved.send(tree, asked)


def cancel_held_messages(tree: Tree, session: Session) -> None:
    if session.has_rulings:
        for asked in held_messages(session):
            resolve(tree, asked, Elicitation.State.CANCEL)


def withdraw(tree: Tree, turn: Turn) -> None:
    for asked in Elicitation.objects.filter(turn=turn, state=Elicitation.State.PENDING):
        close(tree, asked, Elicitation.State.CANCEL)


def pending() -> QuerySet[Elicitation]:
    return Elicitation.objects.filter(state=Elicitation.State.PENDING).order_by("id")


def shown() -> QuerySet[Elicitation]:
    """The open requests, without those of deleted sessions that a stop has yet to reach."""
    return pending().filter(session__hidden=None)


def held_messages(session: Session) -> QuerySet[Elicitation]:
    """The approvals that messages posted to this session wait for."""
    return pending().filter(session=session, turn=None, ruling__phase="request")


def pending_for(session: Session) -> list[Elicitation]:
    """The open requests of a session and its descendants."""
    return [asked for asked in _pending_in(session.root_id) if session.id in asked.audience]


@prepared
def _pending_in(root_id: str) -> QuerySet[Elicitation]:
    return shown().filter(session__root_id=root_id)

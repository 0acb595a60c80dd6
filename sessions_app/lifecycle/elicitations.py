"""Putting an approval or a question to a person, on a session and all its ancestors."""

from datetime import timedelta
from typing import Any

from django.db.models import QuerySet

from omnigent.core.prepared import prepared
from omnigent.core.text import Json
from sessions_app import wire
from sessions_app.lifecycle import calls
from sessions_app.lifecycle.tree import Tree, write
from sessions_app.models import Call, Dispatch, Elicitation, Session, Turn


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
    """Open a request. `call`, if given, waits for the answer; `verdicts` acts on that."""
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
        request = wire.elicitation_request(asked, member.id)
        tree.emit(member, request.pop("type"), **request)
    return asked


def close(
    tree: Tree, asked: Elicitation, state: str, answer: Any = None, by: str | None = None
) -> None:
    write(asked, state=state, content=answer, answered_by=by, resolved_at=tree.now)
    action = Elicitation.State.CANCEL if state == Elicitation.State.EXPIRED else state
    for member in tree.lineage(tree.session(asked.session_id)):
        tree.emit(member, "response.elicitation_resolved", elicitation_id=asked.id, action=action)


def withdraw(tree: Tree, turn: Turn) -> None:
    for asked in Elicitation.objects.filter(turn=turn, state=Elicitation.State.PENDING):
        close(tree, asked, Elicitation.State.CANCEL)


def pending() -> QuerySet[Elicitation]:
    return Elicitation.objects.filter(state=Elicitation.State.PENDING).order_by("id")


def pending_for(session: Session) -> list[Elicitation]:
    """The open requests of a session and its descendants."""
    return [asked for asked in _pending_in(session.root_id) if session.id in asked.audience]


@prepared
def _pending_in(root_id: str) -> QuerySet[Elicitation]:
    return pending().filter(session__root_id=root_id)

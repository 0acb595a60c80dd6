"""A posted message under policies: taken, denied, or held until a person has decided."""

from typing import Any

from django.db.models import QuerySet

from omnigent.core.ids import new_id
from omnigent.core.text import Json
from sessions_app import content, wire
from sessions_app.lifecycle import elicitations, messages, rulings, scheduling, transcript
from sessions_app.lifecycle.tree import Tree, write
from sessions_app.models import Elicitation, Ruling, Session, Turn
from sessions_app.policies.evaluation import Decision

Status = Session.Status


def submit(
    tree: Tree, session: Session, data: Json, decision: Decision | None, **options: Any
) -> Json:
    """`messages.post` as the policies decided, if there are any. Gives the answer to the sender."""
    if decision is None:
        return {"queued": True, "item_id": messages.post(tree, session, data, **options).id}
    messages.check(tree, session, data)
    if decision.data:
        data = content.with_text(data, decision.data["user_content"])
    decision = decision.model_copy(update={"data": None})
    ruling = rulings.record(tree, session, "request", new_id(), decision, wire.message_text(data))
    if decision.result == "ASK":
        write(ruling, message={"data": data, **options})
        _show_running(tree, session)
    else:
        _conclude(tree, ruling, {"data": data, **options})
    return answer(ruling)


def release(tree: Tree, ruling: Ruling) -> None:
    """Act on the verdict on a held message."""
    _conclude(tree, ruling, ruling.message)
    write(ruling, message=None)


def withdraw(tree: Tree, session: Session) -> None:
    """Deny the messages that wait for approval."""
    if session.has_rulings:
        for asked in _held(session):
            elicitations.close(tree, asked, Elicitation.State.CANCEL)
            release(tree, asked.ruling)


def answer(ruling: Ruling) -> Json:
    decision = rulings.outcome(ruling)
    if decision.result == "ALLOW":
        return {"queued": True, "item_id": ruling.subject}
    if decision.result == "DENY":
        return {"queued": False, "denied": True, "reason": decision.reason}
    return {"queued": False, "pending": True, "elicitation_id": ruling.approval_id}


def _held(session: Session) -> QuerySet[Elicitation]:
    return elicitations.pending().filter(session=session, turn=None, ruling__phase="request")


def _conclude(tree: Tree, ruling: Ruling, message: Json) -> None:
    session, decision = tree.session(ruling.session_id), rulings.outcome(ruling)
    if decision.result == "ALLOW":
        write(ruling, subject=messages.take(tree, session, **message).id)
    else:
        _deny(tree, session, rulings.denial(decision.reason))


def _deny(tree: Tree, session: Session, text: str) -> None:
    """Answer with a response that no runner makes, and that the model never sees."""
    response = Turn(round=session.round + 1)
    data = content.assistant_message(text, session.agent_name)
    unseen: Json = {"content": []}
    if session.active_turn_id:  # Closing events would end the wait for the response in progress.
        transcript.add_output(tree, session, "message", data, response, unseen)
        return
    _show_running(tree, session)
    tree.emit(session, "response.output_text.delta", response_id=response.id, delta=text)
    transcript.add_output(tree, session, "message", data, response, unseen)
    completed = wire.response_object(session, response, Turn.State.COMPLETED)
    tree.emit(session, "response.completed", response=completed)
    if session.status == Status.RUNNING and not _held(session).exists():
        scheduling.set_status(tree, session, Status.IDLE, session.task_status)


def _show_running(tree: Tree, session: Session) -> None:
    if not session.busy:
        scheduling.set_status(tree, session, Status.RUNNING, session.task_status)

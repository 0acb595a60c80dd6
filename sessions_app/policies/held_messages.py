"""Accepts or denies a posted message, or holds it for approval, as the policies decided."""

from typing import Any

from omnigent.core.ids import new_id
from omnigent.core.text import Json
from sessions_app import content, wire
from sessions_app.lifecycle import messages, status, transcript
from sessions_app.lifecycle.tree import Tree, write
from sessions_app.models import Elicitation, Outcome, Ruling, Session, Turn
from sessions_app.policies import stored_decisions
from sessions_app.policies.evaluation import Decision
from sessions_app.wire import events


def submit(
    tree: Tree, session: Session, data: Json, decision: Decision | None, **options: Any
) -> Json:
    """Post, deny or hold the message. Returns the response body for its sender."""
    if decision is None:
        return {"queued": True, "item_id": messages.post(tree, session, data, **options).id}
    messages.check(tree, session, data)
    if decision.data:
        data = content.with_text(data, decision.data["user_content"])
    decision = decision.model_copy(update={"data": None})
    ruling = stored_decisions.record(
        tree, session, "request", new_id(), decision, wire.message_text(data)
    )
    if decision.result == "ASK":
        write(ruling, message={"data": data, **options})
        tree.touch(session)
    else:
        _accept_or_deny(tree, ruling, {"data": data, **options})
    return answer(ruling)


def release(tree: Tree, ruling: Ruling) -> None:
    """Accept or deny a held message once its approval is answered."""
    _accept_or_deny(tree, ruling, ruling.message)
    write(ruling, message=None)


def answer(ruling: Ruling) -> Json:
    decision = stored_decisions.outcome(ruling)
    if decision.result == "ALLOW":
        return {"queued": True, "item_id": ruling.subject}
    if decision.result == "DENY":
        return {"queued": False, "denied": True, "reason": decision.reason}
    return {"queued": False, "pending": True, "elicitation_id": ruling.approval_id}


def _accept_or_deny(tree: Tree, ruling: Ruling, message: Json) -> None:
    session, decision = tree.session(ruling.session_id), stored_decisions.outcome(ruling)
    if decision.result == "ALLOW":
        write(ruling, subject=messages.accept(tree, session, **message).id)
    else:
        _deny(tree, session, content.denial(decision.reason))
        if not session.last_error:  # A message that never ran must not hide a failure.
            withdrawn = ruling.approval and ruling.approval.state == Elicitation.State.CANCEL
            tree.record_ending(session, Outcome.CANCELLED if withdrawn else Outcome.DENIED)
    tree.touch(session)


def _deny(tree: Tree, session: Session, text: str) -> None:
    """Show the denial as a response, without running a turn. The model never sees it."""
    response = Turn(round=session.round + 1)
    data = content.assistant_message(text, session.agent_name)
    hidden_from_model: Json = {"content": []}
    idle = not session.active_turn_id  # Else these events would end the wait for a running turn.
    if idle:
        status.show_answering(tree, session)
        tree.emit(session, events.TextDelta(response_id=response.id, delta=text))
    transcript.add_output(
        tree, session, "message", data, response, hidden_from_model, Outcome.DENIED
    )
    if idle:
        completed = wire.response_object(session, response, Turn.State.COMPLETED)
        tree.emit(session, events.ResponseCompleted(response=completed))

"""What follows from a person's answer to an elicitation, or from their silence."""

from collections.abc import Callable
from typing import Any

from django.utils import timezone

from omnigent.core.text import to_json
from sessions_app.coordination import decisions
from sessions_app.lifecycle import (
    calls,
    elicitations,
    endings,
    questions,
    requests,
    rulings,
    scheduling,
)
from sessions_app.lifecycle.tree import Tree, sweep
from sessions_app.models import Elicitation, Session

State = Elicitation.State


def resolve(
    tree: Tree, viewer: Session, elicitation_id: str, action: str, content: Any, by: str | None
) -> None:
    """Answer a request that `viewer` shows. A late, second or unknown answer does nothing."""
    asked = elicitations.pending().filter(id=elicitation_id).first()
    if asked and viewer.id in asked.audience:
        _end(tree, asked, State.EXPIRED if asked.expires_at <= tree.now else action, content, by)
        if asked.state == State.ACCEPT and (ruling := getattr(asked, "ruling", None)):
            for other in rulings.alike(tree, ruling):
                _end(tree, other, State.ACCEPT, by=by)


def expire() -> None:
    overdue = elicitations.pending().filter(expires_at__lte=timezone.now())
    sweep(overdue, "session__root_id", lambda tree, asked: _end(tree, asked, State.EXPIRED))


def _end(
    tree: Tree, asked: Elicitation, state: str, answer: Any = None, by: str | None = None
) -> None:
    elicitations.close(tree, asked, state, answer, by)
    CONSEQUENCES[asked.kind](tree, asked)


def _after_question(tree: Tree, asked: Elicitation) -> None:
    assert asked.call
    if asked.state == State.ACCEPT:
        calls.run_again(tree, asked.call)
    elif asked.state == State.DECLINE:
        calls.settle(tree, asked.call, "Error: the user declined to answer.")
    else:
        message = f"Nobody answered the question: {asked.message}"
        endings.fail(tree, asked.call.turn, "tool", questions.UNANSWERED, message)


def _after_approval(tree: Tree, asked: Elicitation) -> None:
    session, ruling = tree.session(asked.session_id), getattr(asked, "ruling", None)
    if ruling and asked.state == State.ACCEPT:
        rulings.apply(tree, session, rulings.outcome(ruling).held)
    if asked.turn is None:
        requests.release(tree, asked.ruling)
    elif asked.call is None:
        scheduling.resume(tree, asked.turn.id)
    elif asked.state == State.ACCEPT or asked.params["phase"] == "tool_result":
        calls.run_again(tree, asked.call)
    elif asked.state == State.DECLINE and not asked.turn.background:
        endings.interrupt(tree, session, f"The user declined: {asked.message}", drop=False)
    else:
        why = ": the approval timed out" if asked.state == State.EXPIRED else " by user"
        calls.settle(tree, asked.call, to_json({"error": f"Tool call denied{why}"}))


CONSEQUENCES: dict[str, Callable[[Tree, Elicitation], None]] = {
    Elicitation.Kind.QUESTION: _after_question,
    Elicitation.Kind.APPROVAL: _after_approval,
    Elicitation.Kind.DECISION: decisions.decided,
}

"""Answering an approval or a question, and expiring those that nobody answers."""

from datetime import datetime
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from sessions_app.lifecycle import calls, elicitations, endings, questions
from sessions_app.lifecycle.sweeping import only_if
from sessions_app.lifecycle.transactions import sweep
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import CallOutcome, Elicitation, Session

State = Elicitation.State


def resolve(
    tree: Tree, viewer: Session, elicitation_id: str, action: str, content: Any, by: str | None
) -> None:
    """Answer a request of `viewer` or of a descendant. A late or second answer does nothing."""
    asked = elicitations.shown().filter(id=elicitation_id).first()
    if asked and viewer.id in asked.audience:
        state = State.EXPIRED if asked.expires_at <= tree.now else action
        elicitations.resolve(tree, asked, state, content, by)


def _overdue(now: datetime) -> QuerySet[Elicitation]:
    return elicitations.pending().filter(expires_at__lte=now)


@only_if(_overdue)
def expire() -> None:
    sweep(
        _overdue(timezone.now()),
        "session__root_id",
        lambda tree, asked: elicitations.resolve(tree, asked, State.EXPIRED),
    )


def after_question(tree: Tree, asked: Elicitation) -> None:
    if asked.kind != Elicitation.Kind.QUESTION:
        return
    assert asked.call
    if asked.state == State.ACCEPT:
        calls.run_again(tree, asked.call)
    elif asked.state == State.DECLINE:
        calls.settle(tree, asked.call, "Error: the user declined to answer.", CallOutcome.DENIED)
    else:
        message = f"Nobody answered the question: {asked.message}"
        endings.fail(tree, asked.call.turn, "tool", questions.UNANSWERED, message)

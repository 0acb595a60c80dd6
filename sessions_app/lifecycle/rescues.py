"""What an operator can do about one turn."""

from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from omnigent.core.errors import Conflict
from sessions_app.lifecycle import endings, messages, scheduling
from sessions_app.lifecycle.tree import Tree, write
from sessions_app.models import Session, Turn

OVERDUE = timedelta(seconds=30)


def stuck() -> Q:
    """Turns that no runner has come for, or whose runner was lost during their present step."""
    return Q(due_at__lt=timezone.now() - OVERDUE) | Q(due_at__isnull=False, lapses__gt=0)


def retry(tree: Tree, turn: Turn) -> None:
    """Take an open turn from its runner, or give a failed one's input a new response.

    Either goes on from the last committed step. Raises `Conflict` for any other turn.
    """
    session = tree.session(turn.session_id)
    if turn.state in (Turn.State.QUEUED, Turn.State.RUNNING):
        write(turn, lapses=0, lapses_in_tools=0)
        scheduling.bind(tree, session)
        scheduling.requeue(tree, turn)
    elif turn.state != Turn.State.FAILED:
        raise Conflict(f"It is {turn.state}, so there is nothing to retry.")
    elif turn.background or (session.status, session.round) != (Session.Status.FAILED, turn.round):
        raise Conflict("Its session has gone on since.")
    else:
        messages.require_open(session)
        scheduling.require_runner(tree, session)
        scheduling.wake(
            tree, session, message=True, tools=turn.client_tools, model=turn.model_override
        )


def cancel(tree: Tree, turn: Turn) -> None:
    """End an open turn as an interrupt does. Raises `Conflict` if it has ended."""
    reason = "An operator cancelled it."
    if turn.state not in Turn.OPEN:
        raise Conflict(f"It is already {turn.state}.")
    if turn.background:
        endings.cancel(tree, turn.dispatch, reason)
    else:
        endings.interrupt(tree, tree.session(turn.session_id), reason)

"""Retrying failed work, and what else an operator can do about one turn."""

from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from omnigent.core.errors import Conflict
from sessions_app.lifecycle import (
    budgets,
    dispatches,
    endings,
    inputs,
    scheduling,
    stopping,
)
from sessions_app.lifecycle.tree import Tree, write
from sessions_app.models import Dispatch, Outcome, Session, Turn

OVERDUE = timedelta(seconds=30)
GO_ON = (
    "[System: you are asked to take the request above up again. Any sub-agents that you had at "
    "work were stopped, and will not report.]"
)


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
        scheduling.assign_runner(tree, session)
        scheduling.requeue(tree, turn)
    elif turn.state != Turn.State.FAILED:
        raise Conflict(f"It is {turn.state}, so there is nothing to retry.")
    elif session.status != Session.Status.FAILED or turn != _latest_work(session):
        raise Conflict("Its session has gone on since.")
    else:
        try_again(tree, session)


def try_again(tree: Tree, session: Session) -> None:
    """Have a failed or paused session go on from its last step. Its parent gets the new result.

    Raises `Conflict` if there is nothing to retry, or the budget is still spent.
    """
    session.require_open()
    turn = _latest_work(session)
    if session.status != Session.Status.FAILED or turn is None:
        raise Conflict("No response has failed. Write a message to go on.")
    resumed = budgets.resume(tree)
    if session.paused:
        if not resumed:
            error = session.error or {}
            why = error["message"] if "cap" in error else "Raise it first."
            raise Conflict(f"The budget is still spent. {why}", code=budgets.EXCEEDED)
        return
    scheduling.require_runner(tree, session)
    if failed := _failed_task(tree, session):
        dispatches.retry(tree, failed)
    stopped_children = session.dispatches.filter(
        state=Dispatch.State.CANCELLED, unread=True, settled_at__gte=turn.finished_at
    )
    if turn.state != Turn.State.FAILED or stopped_children.exists():
        endings.remind(tree, session, GO_ON)
    options = {"client_tools": turn.client_tools, "model_override": turn.model_override}
    inputs.add(tree, session, inputs.Kind.RETRY, **options)


def _latest_work(session: Session) -> Turn | None:
    """The latest response, leaving out summaries that succeeded."""
    summary = Q(compaction=Turn.Compaction.ONLY) & ~Q(state=Turn.State.FAILED)
    return session.turns.filter(background=False).exclude(summary).order_by("round").last()


def _failed_task(tree: Tree, session: Session) -> Dispatch | None:
    """The session's latest task, if that failed and its parent can still take a result."""
    task = session.tasks.order_by("id").last()
    if task is None or task.parent_id is None or task.state != Dispatch.State.FAILED:
        return None
    parent = tree.session(task.parent_id)
    moved_on = session.turns.filter(
        outcome=Outcome.COMPLETED, compaction=None, finished_at__gt=task.settled_at
    )
    return None if parent.closed or parent.stopping or moved_on.exists() else task


def cancel(tree: Tree, turn: Turn) -> None:
    """End an open turn as an interrupt does. Raises `Conflict` if it has ended."""
    reason = "An operator cancelled it."
    if turn.state not in Turn.OPEN:
        raise Conflict(f"It is already {turn.state}.")
    if turn.background:
        stopping.cancel(tree, turn.dispatch, reason)
    else:
        stopping.interrupt(tree, tree.session(turn.session_id), reason)

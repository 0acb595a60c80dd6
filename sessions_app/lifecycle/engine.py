"""The one place that decides what a session does next.

Every other function of `lifecycle` only stores what happened, and calls `tree.touch(session)`.
Before the transaction ends, `advance` reads that session's rows and decides whether its task
settles, which turn starts, and what its status is.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from django.db.models import QuerySet

from omnigent.core.prepared import prepared
from omnigent.core.text import Json
from sessions_app.lifecycle import (
    calls,
    dispatches,
    endings,
    hooks,
    inputs,
    questions,
    scheduling,
    status,
    stopping,
    task_results,
)
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Dispatch, Outcome, PendingInput, Session, Turn


class _Ending(NamedTuple):
    """The fields of a turn that say how it ended."""

    state: str
    outcome: str
    result: str | None
    error: Json


@prepared
def _latest_turn(session_id: str, task_id: str) -> QuerySet[Turn, Any]:
    turns = Turn.objects.filter(session_id=session_id, task_id=task_id)
    return turns.order_by("-round").values_list(*_Ending._fields)[:1]


def advance(tree: Tree) -> None:
    """Advance each session that was touched. One may touch another, such as its parent."""
    while session := tree.next_touched():
        if session.outside or session.stopping or session.hidden:
            continue
        if session.active_turn_id is None:
            _choose_next(tree, session)
            if tree.is_touched(session):  # Its task has settled, or it has new input.
                continue
        status.publish(tree, session)
        if session.active_turn_id is None and session.status != Session.Status.IDLE:
            questions.escalate(tree, session)


def _choose_next(tree: Tree, session: Session) -> None:
    """For a session between turns."""
    task, pending = inputs.task_of(session), inputs.waiting(session)
    if task and _settle_if_ended(tree, session, task, pending):
        return
    taken, for_task = inputs.next_batch(pending, task)
    if taken:
        hooks.turn_starting.send(tree, session)
        if for_task:
            dispatches.apply_session_changes(tree, session, for_task)
        scheduling.start_turn(tree, session, pending, taken, for_task)
    elif task and not dispatches.has_working_children(session):
        endings.remind(tree, session, endings.ANSWER_MISSING)  # Nothing else would wake it.


def _settle_if_ended(
    tree: Tree, session: Session, task: Dispatch, pending: Sequence[PendingInput]
) -> bool:
    """A task ends as its latest turn did, unless more is asked of it."""
    row = _latest_turn.first(session.id, task.id) if session.round else None
    if row is None:
        return False
    last, holding = _Ending(*row), inputs.holding_back(task.id, pending)
    if last.state == Turn.State.FAILED:
        has_instruction = any(each.kind == inputs.Kind.INSTRUCTION for each in holding)
        if has_instruction and last.error["code"] != questions.UNANSWERED:
            return False
        _fail_task(tree, session, task, last, pending)
    elif last.result is not None and not holding:
        result, note = task_results.final_result(task, session)
        dispatches.settle(tree, task, Outcome.COMPLETED, result, note=note)
    else:
        return False
    return True


def _fail_task(
    tree: Tree, session: Session, task: Dispatch, last: _Ending, pending: Sequence[PendingInput]
) -> None:
    code, message = last.error["code"], last.error["message"]
    inputs.interrupt(pending, keep=inputs.is_from_person)
    stopping.stop_below(tree, session)
    # A model must not work around a question that nobody answered, so whoever waits fails too.
    fatal = task.blocking and code == questions.UNANSWERED
    result = task_results.failure(task, message)
    dispatches.settle(tree, task, last.outcome, result, error_code=code, wake=not fatal)
    status.publish(tree, session)  # A person's message may start another turn at once.
    if fatal:
        endings.fail(tree, calls.origin_of(task).turn, "tool", code, message)

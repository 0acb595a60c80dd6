"""Ending work before it is finished: interrupts, stops and cancelled tasks.

A subtree can have thousands of sessions, and on SQLite every other tree waits for a transaction.
So a stop first marks all that it will end, which takes effect at once: a session that is
`stopping` starts no turn and its runner can write nothing. Then they are ended in batches.
"""

from collections.abc import Callable, Collection

from django.db.models import Exists, OuterRef, Q

from omnigent.core.bus import ABORTS, bus
from sessions_app import content, wire
from sessions_app.lifecycle import (
    calls,
    dispatches,
    elicitations,
    hooks,
    inputs,
    scheduling,
    status,
    task_results,
    transcript,
)
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Dispatch, Item, Outcome, PendingInput, Session, Timer, Turn
from sessions_app.wire import events

Keep = Callable[[PendingInput], bool]

BATCH = 10
TIMED_OUT = "task_timeout"
INTERRUPTED = (
    "[System: interrupted]\n"
    "The request above was stopped before you finished. Drop it, and do not take it up again "
    "unless you are asked to."
)


def _keep_nothing(pending: PendingInput) -> bool:
    return False


def interrupt(
    tree: Tree,
    session: Session,
    reason: str = "",
    *,
    keep_messages: bool = False,
    outcome: Outcome = Outcome.CANCELLED,
) -> None:
    """End the response in progress, without waiting for its runner.

    Children that it did not block on carry on, and wake it later. If the session was working on
    its task, that task is cancelled. With `keep_messages`, people's waiting messages are answered.
    """
    keep = inputs.is_from_person if keep_messages else _keep_nothing
    turn = _active_turn(session)
    tasks = dispatches.open_tasks().filter(child=session).order_by("id")
    task = inputs.task_of(session) if turn else tasks.first()
    if task and (turn is None or turn.task_id == task.id):
        _stop_work(tree, task, outcome, keep)
        _settle_cancelled(tree, task, task_results.cancellation(task, reason), outcome)
    elif session.outside and session.busy:
        stop(tree, session, reason)
    elif turn:
        task_id = task.id if task else ""
        _halt(tree, session, outcome, lambda each: keep(each) or each.task_id == task_id)
    elicitations.cancel_held_messages(tree, session)


def stop(tree: Tree, session: Session, reason: str = "") -> None:
    """End all work of a session and its descendants. A parent that waits for it is told."""
    stop_below(tree, session)
    _halt(tree, session)
    hooks.session_stopped.send(tree, session)
    # Newest first, so that ending one does not start the next.
    for task in dispatches.open_tasks().filter(child=session).order_by("-id"):
        _settle_cancelled(tree, task, task_results.cancellation(task, reason))


def cancel(tree: Tree, dispatch: Dispatch, reason: str = "") -> None:
    """End an open dispatch, with the work behind it."""
    _stop_work(tree, dispatch)
    _settle_cancelled(tree, dispatch, task_results.cancellation(dispatch, reason))


def time_out(tree: Tree, dispatch: Dispatch) -> None:
    """Fail a task that has run past its `timeout`."""
    _stop_work(tree, dispatch, keep=inputs.is_from_person)
    reason = f"It timed out after {dispatch.timeout:g} seconds."
    error = {"code": TIMED_OUT, "message": reason}
    tree.record_ending(tree.session(str(dispatch.child_id)), Outcome.FAILED, error)
    result = task_results.failure(dispatch, reason)
    dispatches.settle(tree, dispatch, Outcome.FAILED, result, error_code=TIMED_OUT)


def stop_below(tree: Tree, session: Session) -> None:
    """Stop a session's timers, its descendants and all that it dispatched. Nobody is woken."""
    Timer.objects.filter(session=session).delete()
    _stop_all(tree, Q(parent=session), session.descendant_ids())


def abandon(tree: Tree, turn: Turn) -> None:
    """Close what a turn has open, and tell its runner to let go."""
    hooks.turn_abandoning.send(tree, turn)
    elicitations.withdraw(tree, turn)
    calls.cancel_open(tree, turn)
    blocked_on = Q(call__turn=turn, form__in=Dispatch.BLOCKING, cancelling=False)
    if found := dict(dispatches.open_tasks().filter(blocked_on).values_list("id", "state")):
        running = Dispatch.objects.filter(id__in=found, state=Dispatch.State.RUNNING)
        children = list(running.values_list("child", flat=True))
        _stop_all(tree, Q(id__in=found), [*children, *Session.ids_below(children)])
    tree.after_commit(lambda: bus().publish(ABORTS, [turn.id]))


def _stop_work(
    tree: Tree, dispatch: Dispatch, outcome: Outcome = Outcome.CANCELLED, keep: Keep = _keep_nothing
) -> None:
    if dispatch.turn:
        abandon(tree, dispatch.turn)
        scheduling.close_turn(tree, dispatch.turn, Outcome.CANCELLED)
    elif dispatch.state == Dispatch.State.RUNNING:
        child = tree.session(str(dispatch.child_id))
        stop_below(tree, child)
        _halt(tree, child, outcome, keep)


def _settle_cancelled(
    tree: Tree, dispatch: Dispatch, result: str, outcome: Outcome = Outcome.CANCELLED
) -> None:
    if dispatch.child_id and not (child := tree.session(dispatch.child_id)).busy:
        tree.record_ending(child, Outcome.CANCELLED)  # The task had not started.
    dispatches.settle(tree, dispatch, outcome, result, state=Dispatch.State.CANCELLED)


def _halt(
    tree: Tree, session: Session, outcome: Outcome = Outcome.CANCELLED, keep: Keep = _keep_nothing
) -> None:
    """End a session's own turn or its wait for children, and drop its pending input."""
    turn, pending = _active_turn(session), inputs.waiting(session)
    if turn:
        abandon(tree, turn)
    dropped = [each for each in pending if inputs.needs_answer(each) and not keep(each)]
    if turn:
        was_asked = turn.compaction != Turn.Compaction.ONLY  # A summary is nobody's request.
    else:
        was_asked = session.busy and session.task_status == Session.Task.IN_PROGRESS
    kept = inputs.interrupt(pending, keep)
    if was_asked or any(each.reply_to_id is None for each in dropped):
        mark = content.user_message(INTERRUPTED, interrupted=True)
        transcript.add_input(tree, session, mark, cause=Item.Cause.INTERRUPT)
        tree.emit(session, events.Interrupted(data={"requested_at": wire.seconds(tree.now)}))
        if kept:  # The model must read them after the mark, which tells it to drop what is above.
            inputs.open_round(tree, session, kept, taken=())
        tree.record_ending(session, outcome)
    if turn:
        scheduling.close_turn(tree, turn, outcome, state=Turn.State.CANCELLED)
    if session.outside and session.busy:
        status.report(tree, session, Session.Status.IDLE, Session.Task.CANCELLED)
    elicitations.cancel_held_messages(tree, session)
    tree.touch(session)


def _active_turn(session: Session) -> Turn | None:
    return scheduling.turn_by_id.first(session.active_turn_id) if session.active_turn_id else None


def _stop_all(tree: Tree, tasks: Q, session_ids: Collection[str]) -> None:
    """Mark these sessions, all that they dispatched, and `tasks`. Then end the first batch."""
    to_cancel = dispatches.open_tasks().filter(tasks | Q(parent__in=session_ids))
    has_work = bool(to_cancel.update(cancelling=True, deadline=None))
    if session_ids:
        tree.flush()
        Timer.objects.filter(session__in=session_ids).delete()
        has_input = Exists(PendingInput.objects.filter(session=OuterRef("pk")))
        running = Dispatch.objects.filter(state=Dispatch.State.RUNNING)
        has_task = Exists(running.filter(child=OuterRef("pk")))
        at_work = Session.objects.filter(Session.BUSY | has_input | has_task, id__in=session_ids)
        turn_ids = dict(at_work.values_list("id", "active_turn_id"))
        tree.change_all(turn_ids, stopping=True)
        tree.after_commit(lambda: bus().publish(ABORTS, list(filter(None, turn_ids.values()))))
        has_work |= bool(turn_ids)
    if has_work and stop_next_batch(tree):
        tree.has_unfinished_stop = True


def stop_next_batch(tree: Tree) -> bool:
    """End one batch of what a stop has marked, deepest first. True if more may be left."""
    tree.flush()
    cancelling = dispatches.open_tasks().filter(cancelling=True)
    marked = Session.with_hidden.filter(root=tree.root, stopping=True).order_by("-depth", "id")
    sessions = [tree.adopt(found) for found in marked[:BATCH]]
    for session in sessions:
        tree.change(session, stopping=False)
        _halt(tree, session)
        for task in cancelling.filter(child=session).order_by("-id"):
            _settle_cancelled(tree, task, task_results.stopped_with_parent(task))
    if len(sessions) == BATCH:
        return True
    rest = list(cancelling.filter(parent__root=tree.root).order_by("id")[:BATCH])
    for dispatch in rest:  # Background calls, and tasks that had not started.
        _stop_work(tree, dispatch)
        _settle_cancelled(tree, dispatch, "")
    return len(rest) == BATCH

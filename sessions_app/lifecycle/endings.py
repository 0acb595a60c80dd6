"""How a turn ends, and what that means for the session, its parent and its children."""

from django.utils import timezone

from omnigent.core.bus import ABORTS, bus
from omnigent.core.text import Json, clean, cut
from sessions_app import content, metrics, wire
from sessions_app.coordination import presence
from sessions_app.lifecycle import (
    calls,
    dispatches,
    elicitations,
    messages,
    questions,
    reports,
    requests,
    rulings,
    scheduling,
    transcript,
)
from sessions_app.lifecycle.tree import Tree, sweep, write
from sessions_app.models import Call, Dispatch, Session, Timer, Turn

Status, Task = Session.Status, Session.Task

CANCELLED_CALL = "[Cancelled — tool execution was interrupted.]"
REPAIR = "[System: your answer breaks its schema: {}. Answer again, with valid JSON alone.]"
INTERRUPTED = (
    "[System: interrupted]\n"
    "The request above was stopped before you finished. Drop it, and do not take it up again "
    "unless you are asked to."
)


def complete(tree: Tree, turn: Turn, text: str, flaw: str | None = None) -> None:
    """The model has given its last answer. With no work left, `text` is the session's result.

    `flaw` says how the text breaks the agent's `output_schema`.
    """
    session = tree.session(turn.session_id)
    owes_response = session.unseen.keys() - {"aside", "compact"}
    done = not owes_response and not dispatches.children_at_work(session)
    task = dispatches.task_of(session) if done else None
    if task and flaw:
        if task.repairs >= session.spec(turn.agent_version).delegation.max_repairs:
            fail(tree, turn, "llm", "output_schema", f"The answer breaks output_schema: {flaw}")
            return
        write(task, repairs=task.repairs + 1)
        messages.deliver(tree, session, content.user_message(REPAIR.format(flaw), is_meta=True))
        task = None
    _close(tree, turn, Turn.State.COMPLETED)
    if session.unseen:
        scheduling.start_turn(tree, session)
    elif not done:
        _wait_for_children(tree, session)
    else:
        scheduling.set_status(tree, session, Status.IDLE, _outcome(session, turn))
    if task:
        dispatches.settle(tree, task, Dispatch.State.COMPLETED, text or reports.last_text(task))


def _outcome(session: Session, turn: Turn) -> str:
    """A summary does not change how the work before it ended."""
    if turn.compaction != Turn.Compaction.ONLY:
        return Task.COMPLETED
    work = session.turns.filter(background=False).exclude(compaction=Turn.Compaction.ONLY)
    return work.order_by("round").values_list("state", flat=True).last() or Task.COMPLETED


def _wait_for_children(tree: Tree, session: Session) -> None:
    scheduling.set_status(tree, session, Status.WAITING, Task.IN_PROGRESS)
    questions.escalate(tree, session)


def complete_background(tree: Tree, turn: Turn) -> None:
    output = Call.objects.get(turn=turn).output or ""
    _close(tree, turn, Turn.State.COMPLETED)
    state = Dispatch.State.FAILED if output.startswith("Error: ") else Dispatch.State.COMPLETED
    dispatches.settle(tree, turn.dispatch, state, output.removeprefix("Error: "))


def fail(tree: Tree, turn: Turn, source: str, code: str, message: str) -> None:
    """End an open turn with an error. The session takes new messages afterwards."""
    session = tree.session(turn.session_id)
    error = {"code": code, "message": cut(clean(message), 4000)}
    _abandon(tree, turn)
    if turn.background:
        _close(tree, turn, Turn.State.FAILED)
        dispatches.settle(tree, turn.dispatch, Dispatch.State.FAILED, error["message"])
        return
    transcript.add_output(tree, session, "error", {"source": source, **error}, turn)
    _close(tree, turn, Turn.State.FAILED, error)
    task = dispatches.task_of(session)
    dispatches.start_waiting(tree, session)
    if session.unseen.get("message") or (session.unseen and not task):
        scheduling.start_turn(tree, session)  # That input is still owed its response.
        return
    scheduling.set_status(tree, session, Status.FAILED, Task.FAILED, error)
    if task is None:
        questions.escalate(tree, session)
        return
    _stop_below(tree, session)
    # A model must not work around a question that nobody answered, so whoever waits fails too.
    fatal = task.blocking and code == questions.UNANSWERED
    dispatches.settle(tree, task, Dispatch.State.FAILED, error["message"], wake=not fatal)
    if fatal:
        fail(tree, task.call.turn, source, code, message)


def interrupt(tree: Tree, session: Session, reason: str = "", *, drop: bool = True) -> None:
    """End the response in progress, without waiting for its runner.

    Children that it did not block on carry on, and wake it later. For a session that works for
    its parent this cancels that task. With `drop=False`, messages sent since it began are answered.
    """
    requests.withdraw(tree, session)
    tasks = dispatches.open_ones().filter(child=session).order_by("id")
    if task := dispatches.task_of(session) if session.active_turn_id else tasks.first():
        cancel(tree, task, reason)
    elif session.outside and session.busy:
        stop(tree, session, reason)
    elif session.active_turn_id:
        _interrupt_response(tree, session, drop)


def _interrupt_response(tree: Tree, session: Session, drop: bool) -> None:
    turn, has_message = _active_turn(session), "message" in session.unseen
    spared = has_message and not drop
    _abandon(tree, turn)
    if has_message or turn.compaction != Turn.Compaction.ONLY:  # A summary is nobody's request.
        _mark_interrupted(tree, session, turn if spared else None)
    _close(tree, turn, Turn.State.CANCELLED)
    dispatches.start_waiting(tree, session)
    if spared or session.unseen.get("notice"):
        scheduling.start_turn(tree, session)
        return
    tree.change(session, unseen={})
    if dispatches.children_at_work(session):
        _wait_for_children(tree, session)
    else:
        scheduling.set_status(tree, session, Status.IDLE, Task.CANCELLED)


def stop(tree: Tree, session: Session, reason: str = "") -> None:
    """End all work of a session and its descendants. A parent that waits for it is told."""
    _halt(tree, session)
    _stop_below(tree, session)
    presence.end(tree, session, halt=True)
    # Newest first, so that ending one does not start the next.
    for task in dispatches.open_ones().filter(child=session).order_by("-id"):
        cancel(tree, task, reason)


def cancel(tree: Tree, dispatch: Dispatch, reason: str = "", *, wake: bool = True) -> None:
    """End an open dispatch, with the work behind it."""
    _stop_work(tree, dispatch)
    result = reports.cancellation(dispatch, reason) if wake else reason
    dispatches.settle(tree, dispatch, Dispatch.State.CANCELLED, result, wake=wake)


def time_out() -> None:
    """Fail the dispatches that have run past their `timeout`."""

    def end(tree: Tree, late: Dispatch) -> None:
        _stop_work(tree, late)
        reason = f"It timed out after {late.timeout:g} seconds."
        error = {"code": "task_timeout", "message": reason}
        child = tree.session(str(late.child_id))
        scheduling.set_status(tree, child, Status.FAILED, Task.FAILED, error)
        dispatches.settle(tree, late, Dispatch.State.FAILED, reason)

    sweep(Dispatch.objects.filter(deadline__lte=timezone.now()), "parent__root_id", end)


def _stop_work(tree: Tree, dispatch: Dispatch) -> None:
    if dispatch.turn:
        _abandon(tree, dispatch.turn)
        _close(tree, dispatch.turn, Turn.State.CANCELLED)
        return
    child = tree.session(str(dispatch.child_id))
    if dispatch.state == Dispatch.State.RUNNING:
        _halt(tree, child)
        _stop_below(tree, child)
    elif not child.busy:
        scheduling.set_status(tree, child, Status.IDLE, Task.CANCELLED)


def _stop_below(tree: Tree, session: Session) -> None:
    """Stop the descendants, and everything that the session or they dispatched. Nobody wakes."""
    tree.change(session, unseen={})
    members = tree.subtree(session)
    Timer.objects.filter(session__in=members).delete()
    for member in reversed(members[1:]):
        _halt(tree, member)
    left = dispatches.open_ones().filter(parent__in=members)
    for dispatch in left.order_by("-parent__depth", "id"):
        cancel(tree, dispatch, wake=False)


def _halt(tree: Tree, session: Session) -> None:
    requests.withdraw(tree, session)
    if not session.busy:
        return
    if session.active_turn_id:
        turn = _active_turn(session)
        _abandon(tree, turn)
        _mark_interrupted(tree, session)
        _close(tree, turn, Turn.State.CANCELLED)
    else:
        _mark_interrupted(tree, session)
    tree.change(session, unseen={})
    scheduling.set_status(tree, session, Status.IDLE, Task.CANCELLED)


def _active_turn(session: Session) -> Turn:
    return Turn.objects.get(id=str(session.active_turn_id))


def _mark_interrupted(tree: Tree, session: Session, turn: Turn | None = None) -> None:
    """As part of `turn`, the mark is read before the messages that wait for the next."""
    mark = content.user_message(INTERRUPTED, interrupted=True)
    transcript.add_input(tree, session, mark, turn=turn)
    tree.emit(session, "session.interrupted", data={"requested_at": wire.seconds(tree.now)})


def _abandon(tree: Tree, turn: Turn) -> None:
    """Close what a turn has open, and tell its runner to let go."""
    rulings.forget_deferred(tree.session(turn.session_id), turn)
    elicitations.withdraw(tree, turn)
    for call in calls.open_in(turn):
        calls.close(tree, turn, call, CANCELLED_CALL)
    blocked_on = dispatches.open_ones().filter(call__turn=turn, form__in=Dispatch.BLOCKING)
    for dispatch in list(blocked_on):
        cancel(tree, dispatch, wake=False)
    tree.after_commit(lambda: bus().publish(ABORTS, [turn.id]))


def _close(tree: Tree, turn: Turn, state: str, error: Json | None = None) -> None:
    write(turn, state=state, due_at=None, finished_at=tree.now)
    tree.after_commit(lambda: metrics.TURNS.add(state))
    if not turn.background:
        session = tree.session(turn.session_id)
        tree.change(session, active_turn_id=None)
        response = wire.response_object(session, turn, state, error)
        tree.emit(session, f"response.{state}", response=response)

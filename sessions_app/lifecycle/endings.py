"""How a turn ends, and what that means for the session, its parent and its children."""

from omnigent.core.bus import ABORTS, bus
from omnigent.core.text import Json, clean, cut
from sessions_app import content, metrics, wire
from sessions_app.coordination import presence
from sessions_app.lifecycle import calls, dispatches, elicitations, requests, scheduling, transcript
from sessions_app.lifecycle.tree import Tree, write
from sessions_app.models import Call, Dispatch, Session, Timer, Turn

Status, Task = Session.Status, Session.Task

CANCELLED_CALL = "[Cancelled — tool execution was interrupted.]"
INTERRUPTED = (
    "[System: interrupted]\n"
    "The request above was stopped before you finished. Drop it, and do not take it up again "
    "unless you are asked to."
)


def complete(tree: Tree, turn: Turn, text: str) -> None:
    """The model has given its last answer. With no work left, `text` is the session's result."""
    session = tree.session(turn.session_id)
    _close(tree, turn, Turn.State.COMPLETED)
    if session.unseen:
        scheduling.start_turn(tree, session)
    elif dispatches.children_at_work(session):
        scheduling.set_status(tree, session, Status.WAITING, Task.IN_PROGRESS)
    else:
        scheduling.set_status(tree, session, Status.IDLE, Task.COMPLETED)
        if task := dispatches.task_of(session):
            dispatches.settle(tree, task, Dispatch.State.COMPLETED, text)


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
    if session.unseen.get("message") or (session.unseen and not task):
        scheduling.start_turn(tree, session)  # That input is still owed its response.
        return
    scheduling.set_status(tree, session, Status.FAILED, Task.FAILED, error)
    if task:
        _stop_below(tree, session)
        dispatches.settle(tree, task, Dispatch.State.FAILED, error["message"])


def interrupt(tree: Tree, session: Session, reason: str = "") -> None:
    """End the response in progress, without waiting for its runner.

    Children that it did not block on carry on, and wake it later. For a session that works for
    its parent this is a cancellation, as `stop` is.
    """
    requests.withdraw(tree, session)
    if dispatches.task_of(session):
        stop(tree, session, reason)
    elif session.active_turn_id:
        _cancel_response(tree, session)
        if session.unseen.get("notice"):
            scheduling.start_turn(tree, session)
            return
        tree.change(session, unseen={})
        if dispatches.children_at_work(session):
            scheduling.set_status(tree, session, Status.WAITING, Task.IN_PROGRESS)
        else:
            scheduling.set_status(tree, session, Status.IDLE, Task.CANCELLED)


def stop(tree: Tree, session: Session, reason: str = "") -> None:
    """End all work of a session and its descendants. A parent that waits for it is told."""
    _halt(tree, session)
    _stop_below(tree, session)
    presence.end(tree, session, halt=True)
    if task := dispatches.task_of(session):
        dispatches.settle(tree, task, Dispatch.State.CANCELLED, reason)


def cancel(tree: Tree, dispatch: Dispatch, reason: str = "") -> None:
    """End an open dispatch, with the work behind it."""
    if dispatch.turn:
        _cancel_turn(tree, dispatch.turn)
        dispatches.settle(tree, dispatch, Dispatch.State.CANCELLED, reason)
    else:
        stop(tree, tree.session(str(dispatch.child_id)), reason)


def _stop_below(tree: Tree, session: Session) -> None:
    """Stop the descendants, and everything that the session or they dispatched. Nobody wakes."""
    tree.change(session, unseen={})
    members = tree.subtree(session)
    Timer.objects.filter(session__in=members).delete()
    for member in members[1:]:
        _halt(tree, member)
    for dispatch in Dispatch.objects.filter(parent__in=members, state__in=Dispatch.OPEN):
        if dispatch.turn:
            _cancel_turn(tree, dispatch.turn)
        dispatches.settle(tree, dispatch, Dispatch.State.CANCELLED, "", wake=False)


def _halt(tree: Tree, session: Session) -> None:
    requests.withdraw(tree, session)
    if not session.busy:
        return
    if session.active_turn_id:
        _cancel_response(tree, session)
    else:
        _mark_interrupted(tree, session)
    tree.change(session, unseen={})
    scheduling.set_status(tree, session, Status.IDLE, Task.CANCELLED)


def _cancel_response(tree: Tree, session: Session) -> None:
    turn = Turn.objects.get(id=str(session.active_turn_id))
    _abandon(tree, turn)
    _mark_interrupted(tree, session)
    _close(tree, turn, Turn.State.CANCELLED)


def _cancel_turn(tree: Tree, turn: Turn) -> None:
    _abandon(tree, turn)
    _close(tree, turn, Turn.State.CANCELLED)


def _mark_interrupted(tree: Tree, session: Session) -> None:
    transcript.add_input(tree, session, content.user_message(INTERRUPTED, interrupted=True))
    tree.emit(session, "session.interrupted", data={"requested_at": wire.seconds(tree.now)})


def _abandon(tree: Tree, turn: Turn) -> None:
    """Close what a turn has open, and tell its runner to let go."""
    elicitations.withdraw(tree, turn)
    for call in calls.open_in(turn):
        calls.close(tree, turn, call, CANCELLED_CALL)
    tree.after_commit(lambda: bus().publish(ABORTS, [turn.id]))


def _close(tree: Tree, turn: Turn, state: str, error: Json | None = None) -> None:
    write(turn, state=state, due_at=None, finished_at=tree.now)
    tree.after_commit(lambda: metrics.TURNS.add(state))
    if not turn.background:
        session = tree.session(turn.session_id)
        tree.change(session, active_turn_id=None)
        response = wire.response_object(session, turn, state, error)
        tree.emit(session, f"response.{state}", response=response)

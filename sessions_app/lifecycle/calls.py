"""Opening a turn's tool calls and giving each its one output."""

from collections.abc import Iterable

from django.db.models import QuerySet

from omnigent.core.prepared import new, prepared
from omnigent.core.text import Json, clean
from sessions_app.lifecycle import hooks, outputs, scheduling, transcript
from sessions_app.lifecycle.states import move
from sessions_app.lifecycle.tree import Tree, write
from sessions_app.models import Call, CallOutcome, Dispatch, Item, Outcome, Session, Turn
from sessions_app.wire import events

CANCELLED_CALL = "[Cancelled — tool execution was interrupted.]"
UNKNOWN_OUTCOME = (
    "Error: the runner stopped while this tool was running, so its outcome is unknown. "
    "It was not run again. Check whether it took effect before you repeat it."
)


def open_in(turn: Turn) -> list[Call]:
    return _open(turn.id)


@prepared
def _open(turn_id: str) -> QuerySet[Call]:
    return Call.objects.filter(turn_id=turn_id).exclude(state=Call.State.DONE).order_by("id")


@prepared
def _one_waiting(turn_id: str) -> QuerySet[Call, tuple[str]]:
    return Call.objects.filter(turn_id=turn_id, state=Call.State.WAITING).values_list("state")[:1]


@prepared
def _with_turn(call_id: str) -> QuerySet[Call]:
    return Call.objects.filter(id=call_id).select_related("turn")


def origin_of(task: Dispatch) -> Call:
    """The call that opened a task which is no run, with its turn."""
    assert task.call_id
    return _with_turn(task.call_id)[0]


def open_call(
    tree: Tree,
    session: Session,
    turn: Turn,
    data: Json,
    private: Json | None,
    for_client: bool = False,
) -> Call:
    """Store a `function_call` item, and return the unsaved row for its call."""
    item = transcript.add(tree, session, "function_call", data, turn=turn, private=private)
    tree.emit(session, events.OutputItemDone(item, status="in_progress"))
    if not for_client:  # To a client, `completed` means that the server runs the tool.
        tree.emit(session, events.OutputItemDone(item, status=item.status))
    return new(
        Call, turn=turn, call_id=data["call_id"], name=data["name"], arguments=data["arguments"]
    )


def mark_item(session_id: str, call: Call, status: str) -> Item:
    """Set the status of an open call's item, which is the latest with its id."""
    items = Item.objects.filter(session_id=session_id, type="function_call").order_by("-seq")
    item = next(each for each in items.iterator(20) if each.data["call_id"] == call.call_id)
    write(item, status=status)
    return item


def start(tree: Tree, call: Call, idempotent: bool = False) -> None:
    """Record the intent, before any side effect."""
    move(call, Call.State.STARTED, idempotent=idempotent)


def wait(tree: Tree, call: Call) -> None:
    move(call, Call.State.WAITING)


def finish(tree: Tree, turn: Turn, call: Call, output: str, outcome: CallOutcome) -> None:
    """Give a call its output. A guarded call is ready again, for its turn to screen that output."""
    if call.guarded:
        move(call, Call.State.READY, output=clean(output), outcome=outcome, question=None)
    else:
        close(tree, turn, call, output, outcome)


def close(tree: Tree, turn: Turn, call: Call, output: str, outcome: CallOutcome) -> None:
    """Store the output that the model will read, and how the call ended."""
    output = clean(outputs.bounded(output))
    hooks.call_ended.send(tree, turn, call, output, outcome)
    if turn.background:
        move(call, Call.State.DONE, finished_at=tree.now, outcome=outcome, output=output)
        return
    move(call, Call.State.DONE, finished_at=tree.now, outcome=outcome, output=None)
    if call.for_client:
        mark_item(turn.session_id, call, Item.Status.COMPLETED)
    session, data = tree.session(turn.session_id), outputs.item_data(call.call_id, output)
    item = transcript.add(tree, session, "function_call_output", data, turn=turn, outcome=outcome)
    tree.emit(session, events.OutputItemDone(item))
    outputs.store_full_text([(item, output)])


def settle(tree: Tree, call: Call, output: str, outcome: CallOutcome) -> None:
    """Give a waiting call its output from outside the turn, which goes on after the last one."""
    finish(tree, call.turn, call, output, outcome)
    if not _one_waiting(call.turn_id):
        scheduling.resume(tree, call.turn_id)


def cancel_open(tree: Tree, turn: Turn) -> None:
    """Close the calls of a turn that is ending early: in bulk, since it may wait for thousands."""
    if not (found := open_in(turn)):
        return
    Call.objects.filter(turn=turn, state__in=Call.OPEN).update(
        state=Call.State.DONE,
        finished_at=tree.now,
        outcome=CallOutcome.CANCELLED,
        output=CANCELLED_CALL if turn.background else None,
    )
    for call in found:
        hooks.call_ended.send(tree, turn, call, CANCELLED_CALL, CallOutcome.CANCELLED)
    if turn.background:
        return
    for call in found:
        if call.for_client:
            mark_item(turn.session_id, call, Item.Status.COMPLETED)
    items = Item.objects.bulk_create(
        Item(
            session_id=turn.session_id,
            round=turn.round,
            response_id=turn.id,
            type="function_call_output",
            outcome=CallOutcome.CANCELLED,
            data=outputs.item_data(call.call_id, CANCELLED_CALL),
            created_at=tree.now,
        )
        for call in found
    )
    for item in items:
        tree.emit(tree.session(turn.session_id), events.OutputItemDone(item))


def decline(tree: Tree, call: Call) -> None:
    """Close a call that a person has declined. The caller then interrupts its turn."""
    close(tree, call.turn, call, CANCELLED_CALL, CallOutcome.DENIED)


def outcome_of_tasks(tasks: Iterable[Dispatch]) -> CallOutcome:
    """The outcome of the call that waited for these tasks: completed only if all of them are."""
    states = {task.state for task in tasks}
    if Dispatch.State.FAILED in states:
        return CallOutcome.FAILED
    return CallOutcome.CANCELLED if Dispatch.State.CANCELLED in states else CallOutcome.COMPLETED


def background_result(turn: Turn) -> tuple[Outcome, str]:
    """The outcome and the result of the task whose one call this background turn has finished."""
    call = Call.objects.get(turn=turn)
    output = call.output or ""
    if call.outcome == CallOutcome.COMPLETED:
        return Outcome.COMPLETED, output
    outcome = Outcome.DENIED if call.outcome == CallOutcome.DENIED else Outcome.FAILED
    return outcome, output.removeprefix("Error: ")  # The inbox entry says "error:".


def run_again(tree: Tree, call: Call) -> None:
    """Run a waiting call again, now that its approval or answer has arrived."""
    move(call, Call.State.READY)
    scheduling.resume(tree, call.turn_id)


def recover(tree: Tree, turn: Turn) -> list[Call]:
    """Return a turn's open calls. Those that a lost runner started close, unless idempotent."""
    found = open_in(turn)
    for call in found:
        if call.state == Call.State.STARTED and call.idempotent:
            move(call, Call.State.READY)
        elif call.state == Call.State.STARTED:
            close(tree, turn, call, UNKNOWN_OUTCOME, CallOutcome.UNKNOWN)
    return [call for call in found if call.state != Call.State.DONE]


def ask_client(tree: Tree, session: Session, call: Call) -> None:
    """Show a call to the API client, which is to run the tool."""
    write(call, for_client=True)
    item = mark_item(session.id, call, Item.Status.ACTION_REQUIRED)
    tree.emit(session, events.OutputItemDone(item, status=item.status))


def take_client_output(
    tree: Tree, session: Session, call_id: str, output: str, outcome: str = CallOutcome.COMPLETED
) -> None:
    """A late, second or unknown output does nothing."""
    asked = Call.objects.filter(turn_id=session.active_turn_id or "", for_client=True)
    if call := asked.filter(state=Call.State.WAITING, call_id=call_id).first():
        write(call, for_client=False)
        mark_item(session.id, call, Item.Status.COMPLETED)
        settle(tree, call, output, CallOutcome(outcome))

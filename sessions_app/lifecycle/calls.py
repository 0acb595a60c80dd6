"""Opening a turn's tool calls and giving each its one output."""

from django.db.models import QuerySet

from omnigent.core.prepared import prepared
from omnigent.core.text import Json, clean
from sessions_app.lifecycle import outputs, scheduling, transcript
from sessions_app.lifecycle.tree import Tree, write
from sessions_app.models import Call, Item, Session, Turn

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


def open_call(
    tree: Tree,
    session: Session,
    turn: Turn,
    data: Json,
    private: Json | None,
    for_client: bool = False,
) -> Call:
    """Store a `function_call` item, and give the unsaved row for its call."""
    item = transcript.add(tree, session, "function_call", data, turn=turn, private=private)
    tree.emit(session, transcript.ITEM_DONE, item, status="in_progress")
    if not for_client:  # To a client, `completed` means that the server runs the tool.
        tree.emit(session, transcript.ITEM_DONE, item, status=item.status)
    return Call(turn=turn, call_id=data["call_id"], name=data["name"], arguments=data["arguments"])


def mark_item(session_id: str, call: Call, status: str) -> Item:
    """Set the status of an open call's item, which is the latest with its id."""
    items = Item.objects.filter(session_id=session_id, type="function_call").order_by("-seq")
    item = next(each for each in items.iterator(20) if each.data["call_id"] == call.call_id)
    write(item, status=status)
    return item


def start(tree: Tree, call: Call) -> None:
    """Record the intent, before any side effect."""
    write(call, state=Call.State.STARTED)


def wait(tree: Tree, call: Call) -> None:
    write(call, state=Call.State.WAITING)


def finish(tree: Tree, turn: Turn, call: Call, output: str) -> None:
    """Give a call its output. A guarded call is ready again, for its turn to screen that output."""
    if call.guarded:
        write(call, state=Call.State.READY, output=clean(output), question=None)
    else:
        close(tree, turn, call, output)


def close(tree: Tree, turn: Turn, call: Call, output: str) -> None:
    """Store the output that the model will read."""
    output = clean(outputs.bounded(output))
    if turn.background:
        write(call, state=Call.State.DONE, finished_at=tree.now, output=output)
        return
    write(call, state=Call.State.DONE, finished_at=tree.now, output=None)
    if call.for_client:
        mark_item(turn.session_id, call, Item.Status.COMPLETED)
    session, data = tree.session(turn.session_id), outputs.item_data(call.call_id, output)
    item = transcript.add_output(tree, session, "function_call_output", data, turn)
    outputs.keep_whole([(item, output)])


def settle(tree: Tree, call: Call, output: str) -> None:
    """Give a waiting call its output from outside the turn, which goes on after the last one."""
    finish(tree, call.turn, call, output)
    if not _one_waiting(call.turn_id):
        scheduling.resume(tree, call.turn_id)


def run_again(tree: Tree, call: Call) -> None:
    """What a waiting call lacked has come."""
    write(call, state=Call.State.READY)
    scheduling.resume(tree, call.turn_id)


def recover(tree: Tree, turn: Turn) -> list[Call]:
    """Close the calls that a lost runner had started, and give those that are still open."""
    found = open_in(turn)
    for call in found:
        if call.state == Call.State.STARTED:
            close(tree, turn, call, UNKNOWN_OUTCOME)
    return [call for call in found if call.state != Call.State.DONE]

"""Opening a turn's tool calls and giving each its one output."""

from omnigent.core.text import Json, clean, cut
from sessions_app.lifecycle import scheduling, transcript
from sessions_app.lifecycle.tree import Tree, write
from sessions_app.models import Call, Session, Turn

MAX_OUTPUT = 1 << 20
UNKNOWN_OUTCOME = (
    "Error: the runner stopped while this tool was running, so its outcome is unknown. "
    "It was not run again. Check whether it took effect before you repeat it."
)


def open_in(turn: Turn) -> list[Call]:
    return list(Call.objects.filter(turn=turn).exclude(state=Call.State.DONE).order_by("id"))


def open_call(tree: Tree, session: Session, turn: Turn, data: Json, private: Json | None) -> Call:
    """Store a `function_call` item, and give the unsaved row for its call."""
    item = transcript.add(tree, session, "function_call", data, turn=turn, private=private)
    tree.emit(session, transcript.ITEM_DONE, item, status="in_progress")
    tree.emit(session, transcript.ITEM_DONE, item)
    return Call(turn=turn, call_id=data["call_id"], name=data["name"], arguments=data["arguments"])


def start(tree: Tree, call: Call) -> None:
    """Record the intent, before any side effect."""
    write(call, state=Call.State.STARTED)


def wait(tree: Tree, call: Call) -> None:
    write(call, state=Call.State.WAITING)


def finish(tree: Tree, turn: Turn, call: Call, output: str) -> None:
    """Give a call its output. A guarded call is ready again, for its turn to screen that output."""
    if call.guarded:
        output = cut(clean(output), MAX_OUTPUT)
        write(call, state=Call.State.READY, output=output, for_client=False)
    else:
        close(tree, turn, call, output)


def close(tree: Tree, turn: Turn, call: Call, output: str) -> None:
    """Store the output that the model will read."""
    output = cut(clean(output), MAX_OUTPUT)
    if turn.background:
        write(call, state=Call.State.DONE, finished_at=tree.now, output=output)
        return
    write(call, state=Call.State.DONE, finished_at=tree.now, output=None)
    data = {"call_id": call.call_id, "output": output}
    transcript.add_output(tree, tree.session(turn.session_id), "function_call_output", data, turn)


def settle(tree: Tree, call: Call, output: str) -> None:
    """Give a waiting call its output from outside the turn, which goes on after the last one."""
    finish(tree, call.turn, call, output)
    if not Call.objects.filter(turn=call.turn, state=Call.State.WAITING).exists():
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

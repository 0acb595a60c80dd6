"""Showing a call to the API client, and taking its output."""

from sessions_app.lifecycle import calls, transcript
from sessions_app.lifecycle.tree import Tree, write
from sessions_app.models import Call, Item, Session


def ask(tree: Tree, session: Session, call: Call) -> None:
    write(call, for_client=True)
    item = calls.mark_item(session.id, call, Item.Status.ACTION_REQUIRED)
    tree.emit(session, transcript.ITEM_DONE, item, status=item.status)


def answer(tree: Tree, session: Session, call_id: str, output: str) -> None:
    """A late, second or unknown output does nothing."""
    asked = Call.objects.filter(turn_id=session.active_turn_id or "", for_client=True)
    if call := asked.filter(state=Call.State.WAITING, call_id=call_id).first():
        write(call, for_client=False)
        calls.mark_item(session.id, call, Item.Status.COMPLETED)
        calls.settle(tree, call, output)

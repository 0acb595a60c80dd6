"""Requesting a compaction, and storing its summary. No item is changed or removed."""

from django.db.models import Min

from omnigent.core.errors import Invalid
from omnigent.core.text import Json
from sessions_app.lifecycle import inputs, scheduling, transcript
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Session, Turn
from sessions_app.wire import events


def request(tree: Tree, session: Session) -> None:
    """Have the history compacted: now, or after the response in progress."""
    session.require_open()
    if session.spec().executor.harness == "scripted":
        raise Invalid("A scripted agent has no model that could write a summary.")
    scheduling.require_runner(tree, session)
    inputs.add(tree, session, inputs.Kind.COMPACT)


def store_summary(tree: Tree, turn: Turn, data: Json, private: Json, read_from: int) -> None:
    """From now on a model reads the summary in place of the items through `last_item_id`.

    `read_from` is the lowest `seq` of that item and of those that the turn still sees.
    """
    session = tree.session(turn.session_id)
    unseen = session.items.filter(seq__gte=session.read_from, round__gt=turn.round)
    waiting = unseen.aggregate(first=Min("seq"))["first"] or read_from
    tree.change(session, read_from=min(read_from, waiting), context_tokens=data["token_count"])
    transcript.add_output(tree, session, "compaction", data, turn, private)
    tree.emit(session, events.CompactionCompleted(total_tokens=data["token_count"]))

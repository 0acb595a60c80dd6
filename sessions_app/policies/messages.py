"""Evaluates the `request` phase's policies on user messages."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from files.kinds import Kind, kind_of
from files.models import File
from omnigent.core.text import Json
from sessions_app import content, wire
from sessions_app.lifecycle.transactions import locked
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Session
from sessions_app.policies.checker import PolicyChecker, PolicyEvent
from sessions_app.policies.evaluation import Decision


class SentMessage(NamedTuple):
    data: Json
    model: str | None = None  # The one that its sender chose.


def request_data(session: Session, message: Json) -> Json:
    files = File.objects.filter(session=session, id__in=content.file_ids(message)).order_by("id")
    attachments = [
        {"filename": file.name, "content_type": file.content_type, "text": _text(file)}
        for file in files
    ]
    return {"user_content": wire.message_text(message), "attachments": attachments}


@contextmanager
def evaluate_and_lock(
    session: Session, messages: Sequence[SentMessage | None]
) -> Iterator[tuple[Tree, list[Decision | None]]]:
    """Evaluate the messages in order, then open the transaction for `held_messages.submit`.

    The policies' writes commit or fail with the block, so a message that is sent again counts once.
    A decision is None for an entry that is None, and if no policy handles requests.
    """
    checker = PolicyChecker.of(session)
    if not (any(messages) and checker.handles("request")):
        with locked(session.root_id) as tree:
            yield tree, [None] * len(messages)
        return
    events = [
        PolicyEvent("request", request_data(session, sent.data), model=sent.model)
        for sent in messages
        if sent
    ]
    with checker.evaluate_all_and_lock(events) as (tree, decisions):
        in_order = iter(decisions)
        yield tree, [next(in_order) if sent else None for sent in messages]


def _text(file: File) -> str:
    is_text = kind_of(file.content_type) is Kind.TEXT
    return file.read_text() if is_text else ""

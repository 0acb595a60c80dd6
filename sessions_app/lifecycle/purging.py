"""Removing the rows, stored bytes and workspaces of deleted sessions, in short transactions.

A deleted session is hidden first. Its own row goes last, so after a crash a sweep still finds it
and removes what is left.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from files import blobs
from files.models import File
from omnigent.core.errors import NotFound
from sessions_app.lifecycle import hooks, stopping
from sessions_app.lifecycle.sweeping import for_each, only_if
from sessions_app.lifecycle.transactions import locked_batch
from sessions_app.models import (
    Call,
    Comment,
    Dispatch,
    Elicitation,
    Event,
    Item,
    ModelRequest,
    PendingInput,
    Ruling,
    SearchText,
    Session,
    Turn,
    Usage,
    WholeOutput,
)

# The most that one transaction removes.
SESSIONS, ROWS, WHOLE_OUTPUTS = 100, 500, 4


def purge(root_id: str) -> None:
    """Remove a tree's deleted sessions, deepest first. Several callers may do so at once."""
    with suppress(NotFound):  # The root has gone too.
        while ids := _next_sessions(root_id):
            # Before the rows that name them, or a crash would leave bytes that nothing can find.
            release_bytes(File.objects.filter(session__in=ids).values_list("blob", flat=True))
            hooks.sessions_purging.send(root_id, ids)
            for rows in _contents(root_id, ids):
                _remove_rows(root_id, rows)
            _detach_model_calls(root_id, ids)
            with locked_batch(root_id):
                Session.with_hidden.filter(id__in=ids).delete()


@only_if(lambda: Session.deleted())
def resume() -> None:
    """Go on with the deletions that a crash has cut short."""

    def step(root_id: str, key: str) -> None:
        transaction.on_commit(partial(purge, root_id))  # The sweeper runs a step in a transaction.

    root_ids = Session.deleted().values_list("root_id", flat=True).distinct()
    for_each(__name__, [(root_id, root_id) for root_id in root_ids], step)


def release_bytes(keys: Iterable[str]) -> None:
    """Remove the stored bytes that only deleted sessions refer to, or none."""
    in_use = File.objects.exclude(session__hidden=Session.Hidden.DELETED)
    blobs.remove(key for key in set(keys) if not in_use.filter(blob=key).exists())


def _next_sessions(root_id: str) -> list[str]:
    """The stop ends first: it tells the sessions that stay about requests that it withdraws."""
    deleted = Session.deleted().filter(root_id=root_id).order_by("-depth", "id")
    while True:
        with locked_batch(root_id) as tree:
            if not stopping.stop_next_batch(tree):
                return list(deleted.values_list("id", flat=True)[:SESSIONS])


def _contents(root_id: str, ids: list[str]) -> Iterator[QuerySet[Any]]:
    """Each kind of row of which a session can have many, before the rows that it refers to."""
    events = Event.objects.filter(root_id=root_id)
    yield events if root_id in ids else events.filter(session_id__in=ids)
    yield WholeOutput.objects.filter(item__session__in=ids)
    for model in (SearchText, PendingInput, Item, File, Comment, Ruling, Elicitation, ModelRequest):
        yield model._default_manager.filter(session__in=ids)
    yield Dispatch.objects.filter(parent__in=ids)
    yield Dispatch.objects.filter(child__in=ids, form=Dispatch.Form.RUN)
    yield Call.objects.filter(turn__session__in=ids)
    yield Turn.objects.filter(session__in=ids)
    # The ledger keeps the others. These would count twice if they were imported again.
    yield Usage.objects.filter(root__in=ids, purpose=Usage.Purpose.IMPORT)


def _detach_model_calls(root_id: str, ids: list[str]) -> None:
    while keys := list(Usage.objects.filter(root__in=ids).values_list("pk", flat=True)[:ROWS]):
        with locked_batch(root_id):
            Usage.objects.filter(pk__in=keys).update(root=None, session=None)


def _remove_rows(root_id: str, rows: QuerySet[Any]) -> None:
    keys = list(rows.values_list("pk", flat=True))  # Finding them needs no lock.
    size = WHOLE_OUTPUTS if rows.model is WholeOutput else ROWS
    for start in range(0, len(keys), size):
        with locked_batch(root_id):
            rows.model.objects.filter(pk__in=keys[start : start + size]).only("pk").delete()

"""Opening the transaction in which a tree changes."""

import time
from collections.abc import Callable, Container, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from django.db import models

from omnigent.core.db import write_tx
from omnigent.core.errors import NotFound
from omnigent.core.prepared import insert, prepared
from sessions_app.lifecycle import engine, stopping
from sessions_app.lifecycle.sweeping import for_each, only_if
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Dispatch, Session

Row = TypeVar("Row", bound=models.Model)

PAUSE_SECONDS = 0.005  # Between batches, so that other writers get the lock.


@prepared
def _locked_root(root_id: str) -> models.QuerySet[Session]:
    roots = Session.with_hidden.select_related("agent").filter(id=root_id)
    return roots.select_for_update(of=["self"], no_key=True)


@contextmanager
def locked(root_id: str) -> Iterator[Tree]:
    """Lock a tree for one transaction. Raises `NotFound` if it is gone."""
    with write_tx(root_id):
        root = _locked_root.first(root_id)
        if root is None:
            raise NotFound(f"Session {root_id} not found.")
        tree = Tree(root)
        yield tree
        _finish(tree)


def locked_batch(root_id: str) -> AbstractContextManager[Tree]:
    """`locked`, for one of the many transactions of a long job."""
    time.sleep(PAUSE_SECONDS)
    return locked(root_id)


@contextmanager
def new_tree(root: Session) -> Iterator[Tree]:
    """Store a new root, in a transaction of its tree."""
    with write_tx():
        root.root_id = root.id
        tree = Tree(insert(root))
        tree.index_title(root, root.title)
        yield tree
        _finish(tree)


def _finish(tree: Tree) -> None:
    engine.advance(tree)
    if tree.has_unfinished_stop:
        tree.after_commit(partial(_finish_stop, tree.root.id))
    tree.finish()


def _finish_stop(root_id: str) -> None:
    has_more = True
    with suppress(NotFound):
        while has_more:
            with locked_batch(root_id) as tree:
                has_more = stopping.stop_next_batch(tree)


def _stopping() -> models.QuerySet[Session]:
    return Session.objects.filter(stopping=True)


def _cancelling() -> models.QuerySet[Dispatch]:
    return Dispatch.objects.filter(cancelling=True)


@only_if(_stopping, _cancelling)
def finish_stops() -> None:
    """Go on with the stops of large trees that a crash has cut short."""
    sessions = _stopping().values_list("root_id", flat=True)
    tasks = _cancelling().values_list("parent__root_id", flat=True)
    if root_ids := {*sessions.distinct(), *tasks.distinct()}:
        sweep(Session.objects.filter(id__in=root_ids), "id", _resume_stop)


def _resume_stop(tree: Tree, root: Session) -> None:
    tree.has_unfinished_stop = stopping.stop_next_batch(tree)


def sweep(
    due: models.QuerySet[Row],
    root_field: str,
    act: Callable[[Tree, Row], None],
    only: Container[Any] | None = None,
) -> None:
    """Act on each due row under its tree's lock, exactly once, however many runners poll.

    Each row has a transaction of its own: see `sweeping`. `only` narrows `due` to these keys.
    """

    def step(root_id: str, key: Any) -> None:
        with ExitStack() as stack:
            try:
                tree = stack.enter_context(locked(root_id))
            except NotFound:
                return
            if row := due.filter(pk=key).first():
                act(tree, row)

    found = due.values_list(root_field, "pk")
    rows = [(root_id, key) for root_id, key in found if only is None or key in only]
    for_each(f"{act.__module__}.{act.__qualname__}", rows, step)

"""Write transactions, and giving a connection back."""

import fcntl
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import IO
from weakref import WeakValueDictionary

from django.conf import settings
from django.db import (
    InterfaceError,
    InternalError,
    OperationalError,
    connection,
    connections,
    transaction,
)

# The database is down, full or busy, or has ended our connection. A later try may succeed.
AWAY = (OperationalError, InterfaceError, InternalError)

_writer = threading.Lock()
_lanes: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
_lanes_lock = threading.Lock()
_opening: ContextVar[Callable[[], None] | None] = ContextVar("opening", default=None)


@cache
def _lock_file() -> IO[str]:
    return (settings.DATA_DIR / "write.lock").open("a")


@contextmanager
def write_tx(lane: str = "") -> Iterator[None]:
    """One transaction, or part of the one that is open. Make no network call inside it.

    Writers that will lock the same row name the same `lane`. They wait for each other here, where
    they hold no pooled connection and keep no other writer waiting.
    """
    with ExitStack() as queue:
        if lane and not connection.in_atomic_block:
            with _lanes_lock:
                ahead = _lanes.setdefault(lane, threading.Lock())
            if not ahead.acquire(blocking=False):
                release_connection()
                ahead.acquire()
            queue.callback(ahead.release)
        if connection.vendor == "sqlite" and not connection.in_atomic_block:
            # SQLite's busy handler sleeps and starves writers, so they queue here instead.
            queue.enter_context(_writer)
            fcntl.flock(_lock_file(), fcntl.LOCK_EX)
            queue.callback(fcntl.flock, _lock_file(), fcntl.LOCK_UN)
        with transaction.atomic(savepoint=False):
            transaction.on_commit(queue.close)  # Before any callback that publishes.
            if (step := _opening.get()) and len(connection.atomic_blocks) == 1:
                step()
            yield


@contextmanager
def with_each_write(step: Callable[[], None]) -> Iterator[None]:
    """Begin each of the block's transactions with `step`, which commits or fails with it."""
    token = _opening.set(step)
    try:
        yield
    finally:
        _opening.reset(token)


def release_connection() -> None:
    """Call before a wait: a pooled connection goes back to its pool."""
    if connection.vendor != "sqlite":
        connection.close()


def leave_pool() -> None:
    """Give this thread a lasting connection of its own, so that it never waits for the pool."""
    if connection.vendor != "sqlite":
        own = connections[connection.alias] = connection.copy()
        del own.settings_dict["OPTIONS"]["pool"]
        own.settings_dict.update(CONN_MAX_AGE=None, CONN_HEALTH_CHECKS=True)

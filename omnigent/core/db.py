"""Write transactions, and giving a connection back."""

import fcntl
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import IO

from django.conf import settings
from django.db import connection, transaction

_writer = threading.Lock()


@cache
def _lock_file() -> IO[str]:
    return (settings.DATA_DIR / "write.lock").open("a")


@contextmanager
def write_tx() -> Iterator[None]:
    """One transaction, or part of the one that is open. Make no network call inside it."""
    with ExitStack() as queue:
        if connection.vendor == "sqlite" and not connection.in_atomic_block:
            # SQLite's busy handler sleeps and starves writers, so they queue here instead.
            queue.enter_context(_writer)
            fcntl.flock(_lock_file(), fcntl.LOCK_EX)
            queue.callback(fcntl.flock, _lock_file(), fcntl.LOCK_UN)
        with transaction.atomic(savepoint=False):
            transaction.on_commit(queue.close)  # Before any callback that publishes.
            yield


def release_connection() -> None:
    """Call before a wait: a pooled connection goes back to its pool."""
    if connection.vendor != "sqlite":
        connection.close()

"""Write transactions, their locks, and pooled connections."""

import fcntl
import hashlib
import threading
from _thread import LockType
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import IO, Any, NamedTuple
from weakref import WeakValueDictionary

from django.conf import settings
from django.db import (
    DEFAULT_DB_ALIAS,
    InterfaceError,
    InternalError,
    OperationalError,
    connection,
    connections,
    transaction,
)

# The database is down, full or busy, or has ended our connection. A retry may succeed.
TRANSIENT_DB_ERRORS = (OperationalError, InterfaceError, InternalError)

_LOCK_NOT_AVAILABLE = "55P03"  # PostgreSQL's SQLSTATE.

_sqlite_writer = threading.Lock()
_row_locks: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
_row_locks_guard = threading.Lock()
_joined: ContextVar["_Joined | None"] = ContextVar("joined", default=None)


class _Joined(NamedTuple):
    """The state of an open `one_transaction` block."""

    begin: Callable[[], None]
    ending: ExitStack


class LockTimeout(Exception):
    """A `write_tx_with_lock_timeout` gave up waiting for a lock, and changed nothing."""


def database() -> Any:
    """This thread's `DatabaseWrapper`, of one of our two backends."""
    return connections[DEFAULT_DB_ALIAS]


@cache
def _lock_file() -> IO[str]:
    return (settings.DATA_DIR / "write.lock").open("a")


@contextmanager
def write_tx(lock_key: str = "") -> Iterator[None]:
    """Open a write transaction, or join the one that is open. Make no network call inside it.

    Writers that will lock the same row pass the same `lock_key`. They queue for each other in
    this process first, where they hold no pooled connection and block no other writer.
    """
    if connection.in_atomic_block:
        with transaction.atomic(savepoint=False):
            yield
        return
    with ExitStack() as ending:
        queue = ending.enter_context(ExitStack())
        if lock_key:
            with _row_locks_guard:
                row_lock = _row_locks.setdefault(lock_key, threading.Lock())
            _queue_for(row_lock, queue)
        if connection.vendor == "sqlite":
            # SQLite's busy handler sleeps and starves writers, so they queue here instead.
            _queue_for(_sqlite_writer, queue)
            fcntl.flock(_lock_file(), fcntl.LOCK_EX)
            queue.callback(fcntl.flock, _lock_file(), fcntl.LOCK_UN)
        ending.enter_context(transaction.atomic())
        transaction.on_commit(queue.close)  # Before any callback that publishes.
        if joined := _joined.get():
            joined.begin()
        yield
        if joined:
            joined.ending.push(ending.pop_all())


def _queue_for(lock: LockType, held: ExitStack) -> None:
    if not lock.acquire(blocking=False):
        release_connection()
        lock.acquire()
    held.callback(lock.release)


@contextmanager
def one_transaction(begin: Callable[[], None]) -> Iterator[None]:
    """Keep the block's first `write_tx` open until the block ends, so that later ones join it.

    The transaction starts with `begin`. If that first `write_tx` raises, it rolls back at once, and
    the next one counts as the first.
    """
    with ExitStack() as ending, _joining(_Joined(begin, ending)):
        yield


def separately() -> AbstractContextManager[None]:
    """Before the first write of `one_transaction`: let this block's transactions commit alone."""
    return _joining(None)


@contextmanager
def _joining(joined: _Joined | None) -> Iterator[None]:
    token = _joined.set(joined)
    try:
        yield
    finally:
        _joined.reset(token)


@contextmanager
def write_tx_with_lock_timeout(seconds: float) -> Iterator[None]:
    """A `write_tx` that raises `LockTimeout` if it waits more than `seconds` for one lock.

    On SQLite it never times out, because all writers wait for the same lock anyway.
    """
    try:
        with write_tx():
            if connection.vendor == "postgresql":
                with connection.cursor() as cursor:
                    cursor.execute(f"SET LOCAL lock_timeout = {seconds * 1000:.0f}")
            yield
    except OperationalError as error:
        if getattr(error.__cause__, "sqlstate", None) == _LOCK_NOT_AVAILABLE:
            raise LockTimeout from error
        raise


def lock_names(*names: str) -> None:
    """Take an advisory lock on each name until the transaction ends. SQLite needs none.

    The locks are taken in sorted order, so that callers cannot deadlock.
    """
    if connection.vendor == "postgresql":
        digests = (hashlib.sha256(name.encode()).digest() for name in names)
        keys = sorted(int.from_bytes(digest[:8], signed=True) for digest in digests)
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(k) FROM unnest(%s::bigint[]) k", [keys])


def release_connection() -> None:
    """Return this thread's connection to the pool. Call it before a long wait."""
    database().release()


def use_dedicated_connection() -> None:
    """Give this thread a persistent connection of its own, so that it never waits for the pool."""
    if connection.vendor != "sqlite":
        own = connections[connection.alias] = connection.copy()
        del own.settings_dict["OPTIONS"]["pool"]
        own.settings_dict.update(CONN_MAX_AGE=None, CONN_HEALTH_CHECKS=True)

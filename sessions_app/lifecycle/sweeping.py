"""Working through rows that are due, each in a transaction of its own.

By default the caller does the work and waits for every lock, as a user's action must. The keeper
looks for due rows inside `Sweeper.taking_over()`, so that it waits for none of them.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from functools import wraps
from inspect import signature
from typing import Any, NamedTuple

from django.db import close_old_connections, connection
from django.db.models import QuerySet
from django.utils import timezone

from omnigent.core.db import TRANSIENT_DB_ERRORS, LockTimeout, write_tx_with_lock_timeout
from omnigent.core.prepared import prepared

log = logging.getLogger(__name__)

THREADS = 4
LOCK_TIMEOUT_SECONDS = 0.2
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 1, 60
LOG_EVERY_SECONDS = 60

Sweep = Callable[[], None]
Step = Callable[[str, Any], None]  # Takes a row's group and key, and opens its own transaction.

_sweeper: ContextVar["Sweeper | None"] = ContextVar("sweeper", default=None)


def only_if(
    *queries: Callable[..., QuerySet[Any]], ago: timedelta = timedelta()
) -> Callable[[Sweep], Sweep]:
    """Decorates a sweep, which is skipped unless one of `queries` has a row.

    A query takes nothing, or the current time less `ago`. It is prepared, so a poll costs little.
    """

    def probe(query: Callable[..., QuerySet[Any]]) -> Callable[[], object]:
        first = prepared(lambda *now: query(*now).order_by().values_list("pk")[:1])
        return (lambda: first(timezone.now() - ago)) if signature(query).parameters else first

    probes = list(map(probe, queries))

    def decorate(sweep: Sweep) -> Sweep:
        @wraps(sweep)
        def guarded() -> None:
            if any(has_rows() for has_rows in probes):
                sweep()

        return guarded

    return decorate


def for_each(name: str, rows: Iterable[tuple[str, Any]], step: Step) -> None:
    """Run `step` for each (group, key). A row that fails is logged, and the others go on.

    A group is the rows that need the same lock, such as a tree's. `name` tells sweeps apart.
    """
    if sweeper := _sweeper.get():
        sweeper.submit(name, list(rows), step)
        return
    for group, key in list(rows):
        try:
            step(group, key)
        except TRANSIENT_DB_ERRORS:
            raise
        except Exception:
            log.exception("The sweep %s failed on row %s of %s", name, key, group)


class _Retry(NamedTuple):
    at: float = 0
    delay: float = 0


@dataclass
class _Job:
    """The rows of one group that one sweep has found."""

    name: str
    group: str
    step: Step
    keys: deque[Any]


class Sweeper:
    """Runs sweeps on a few threads, which exist only while there is work.

    Groups take turns row by row, and each uses one thread at a time. A group that is locked is
    dropped until a sweep finds it again. A row that fails is retried after a growing delay.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._jobs: dict[tuple[str, str], _Job] = {}  # By name and group, the next one first.
        self._running: set[str] = set()  # Groups.
        self._threads = 0
        self._retries: dict[str, dict[Any, _Retry]] = {}  # By name, then by key.
        self._quiet_until: dict[tuple[str, type], float] = {}  # By name and kind of error.

    @contextmanager
    def taking_over(self) -> Iterator[None]:
        """In this block and thread, `for_each` only queues its rows."""
        token = _sweeper.set(self)
        try:
            yield
        finally:
            _sweeper.reset(token)

    def submit(self, name: str, rows: list[tuple[str, Any]], step: Step) -> None:
        """`rows` is all that is due, so it replaces what the sweep found before."""
        now, found = time.monotonic(), dict[str, deque[Any]]()
        with self._lock:
            earlier = self._retries.get(name, {})
            retries = self._retries[name] = {k: earlier[k] for _, k in rows if k in earlier}
            for group, key in sorted(rows, key=lambda row: row[1] in retries):
                if retries.get(key, _Retry()).at <= now:
                    found.setdefault(group, deque()).append(key)
            for group, keys in found.items():
                self._jobs[name, group] = _Job(name, group, step, keys)
            groups = self._running | {job.group for job in self._jobs.values()}
            while self._threads < min(THREADS, len(groups)):
                threading.Thread(target=self._work, name="sweeper", daemon=True).start()
                self._threads += 1

    def _work(self) -> None:
        while taken := self._take():
            job, key = taken
            try:
                with write_tx_with_lock_timeout(LOCK_TIMEOUT_SECONDS):
                    job.step(job.group, key)
            except LockTimeout:
                with self._lock:
                    self._jobs.pop((job.name, job.group), None)
            except Exception as error:
                self._postpone(job, key, error)
            finally:
                with self._lock:
                    self._running.remove(job.group)
                close_old_connections()
        connection.close()

    def _take(self) -> tuple[_Job, Any] | None:
        """The next row of a group that no thread is working on. None ends the thread."""
        with self._lock:
            job = next((j for j in self._jobs.values() if j.group not in self._running), None)
            if job is None:
                self._threads -= 1
                return None
            self._running.add(job.group)
            key = job.keys.popleft()
            del self._jobs[job.name, job.group]
            if job.keys:
                self._jobs[job.name, job.group] = job
            return job, key

    def _postpone(self, job: _Job, key: Any, error: Exception) -> None:
        now, transient = time.monotonic(), isinstance(error, TRANSIENT_DB_ERRORS)
        with self._lock:
            retries = self._retries[job.name]
            doubled = 0 if transient else 2 * retries.get(key, _Retry()).delay
            delay = min(max(doubled, FIRST_RETRY_SECONDS), LONGEST_RETRY_SECONDS)
            retries[key] = _Retry(now + delay, delay)
            if now < self._quiet_until.get((job.name, type(error)), 0):
                return
            self._quiet_until[job.name, type(error)] = now + LOG_EVERY_SECONDS
        if transient:
            log.warning("The sweep %s cannot use the database: %s", job.name, error)
        else:
            message = "The sweep %s failed on row %s of %s, and will retry it. Failing rows: %d"
            log.error(message, job.name, key, job.group, len(retries), exc_info=error)

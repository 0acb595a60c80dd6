"""Metrics. Each process buffers its counts, then adds them to the totals in the database."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from django.db import connection
from django.db.models import F

from omnigent.core.db import TRANSIENT_DB_ERRORS, write_tx
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Tally, Turn

FLUSH_SECONDS = 5
BOUNDS = ("0.01", "0.05", "0.25", "1", "2.5", "5", "10", "30", "60", "300", "+Inf")

_lock = threading.Lock()
_buffer: defaultdict[tuple[str, str], float] = defaultdict(float)


@dataclass(frozen=True)
class Counter:
    name: str
    description: str
    label: str
    usual: tuple[str, ...]  # Labels that are reported from zero, so that their first rise shows.

    def add(self, label: str) -> None:
        _add(self.name, label, 1)


@dataclass(frozen=True)
class Histogram:
    name: str
    description: str

    def observe(self, seconds: float) -> None:
        _add(self.name, next(bound for bound in BOUNDS if seconds <= float(bound)), 1)
        _add(self.name, "sum", max(seconds, 0))


COUNTERS = TURNS, RETRIES, EXPIRED_LEASES = (
    Counter("omnigent_turns", "Turns that ended.", "state", ("completed", "failed", "cancelled")),
    Counter("omnigent_model_retries", "Model requests that were retried.", "code", ()),
    Counter("omnigent_expired_leases", "Turns whose runner was lost.", "during", ("model", "tool")),
)
HISTOGRAMS = QUEUE_WAIT, MODEL_LATENCY = (
    Histogram("omnigent_queue_wait_seconds", "From queueing a turn to a runner's claim."),
    Histogram("omnigent_model_seconds", "From asking a model to its whole answer, with retries."),
)


def _add(metric: str, label: str, amount: float) -> None:
    with _lock:
        _buffer[metric, label] += amount


@contextmanager
def reporting() -> Iterator[None]:
    """During the block, `flush` every few seconds."""
    stopped = threading.Event()

    def repeat() -> None:
        while not stopped.wait(FLUSH_SECONDS):
            flush()
            connection.close()

    threading.Thread(target=repeat, name="metrics", daemon=True).start()
    try:
        yield
    finally:
        stopped.set()


def flush() -> None:
    """Add this process's buffer to the totals, or keep it if the database is unavailable."""
    with _lock:
        amounts = sorted(_buffer.items())  # One order in all processes, so none deadlock.
        _buffer.clear()
    if not amounts:
        return
    try:
        with write_tx():
            rows = [Tally(metric=metric, label=label) for (metric, label), _ in amounts]
            Tally.objects.bulk_create(rows, ignore_conflicts=True)
            for (metric, label), amount in amounts:
                Tally.objects.filter(metric=metric, label=label).update(value=F("value") + amount)
    except TRANSIENT_DB_ERRORS:
        for (metric, label), amount in amounts:
            _add(metric, label, amount)


def time_queue_wait(tree: Tree, turn: Turn) -> None:
    QUEUE_WAIT.observe((tree.now - (turn.due_at or tree.now)).total_seconds())


def count_turn(tree: Tree, turn: Turn) -> None:
    tree.after_commit(lambda: TURNS.add(turn.state))

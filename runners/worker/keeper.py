"""A runner's background threads, which renew its heartbeat and leases and find due work."""

import logging
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from django.conf import settings
from django.db import close_old_connections
from django.utils import timezone

from omnigent import __version__
from omnigent.core.abort import Abort
from omnigent.core.bus import ABORTS, bus
from omnigent.core.db import TRANSIENT_DB_ERRORS, use_dedicated_connection, write_tx
from runners import hosted_programs
from runners.harnesses import registry
from runners.worker import pruning, recovery
from runners.worker.backlog import Backlog, Job
from sessions_app.automation import deliveries, schedules, timers
from sessions_app.coordination import sweeps
from sessions_app.lifecycle import (
    forks,
    inactive_owners,
    purging,
    resolutions,
    scheduling,
    transactions,
)
from sessions_app.lifecycle.sweeping import Sweeper
from sessions_app.models import Runner, Turn
from sessions_app.observability import metrics
from sessions_app.providers import rate_limits
from sessions_app.usage import caps

log = logging.getLogger(__name__)

SWEEP_SECONDS = 0.5
RESUME_SECONDS = 5  # Each poll sums the spending of every user whose work is paused.
PRUNE_SECONDS = 600
RENEWALS_PER_LEASE = 5
# Every runner runs all of these, so each must be safe to run concurrently.
SWEEPS: tuple[Callable[[], None], ...] = (
    inactive_owners.stop_their_trees,
    resolutions.expire,
    timers.fire_due,
    schedules.fire_due,
    rate_limits.sweep,
    sweeps.run,
    recovery.time_out_tasks,
    transactions.finish_stops,
    forks.discard_abandoned,
    purging.resume,
)


class Keeper:
    def __init__(self, runner_id: str, run_turn: Callable[..., None]) -> None:
        self.runner_id = runner_id
        self.backlog = Backlog(settings.RUNNER_THREADS)
        self.draining = threading.Event()
        self._sweeper = Sweeper()
        self._sender = deliveries.Sender(stopping=self.draining)
        self._stopped = threading.Event()
        self._changed = threading.Condition()
        self._held: dict[tuple[str, int], Abort] = {}  # By turn and fence.
        self._run_turn, self._harnesses = run_turn, registry.available()
        self._renewed_at, self._grace_until = time.monotonic(), 0.0
        self._renewals = 0  # Since we last looked for lost turns.

    @contextmanager
    def running(self) -> Iterator[None]:
        self._renew()
        # One thread each, so that a slow job delays no other.
        self._every(settings.LEASE_SECONDS / RENEWALS_PER_LEASE, self._renew, urgent=True)
        self._every(SWEEP_SECONDS, self._poll_for_turns)
        self._every(SWEEP_SECONDS, self._sweep)
        self._every(SWEEP_SECONDS, hosted_programs.sweep)  # A program can be slow to stop.
        self._every(RESUME_SECONDS, caps.resume_paused)
        self._every(min(PRUNE_SECONDS, settings.EVENT_DAYS * 86400 + 1), pruning.prune)
        try:
            with bus().subscribe(ABORTS, self._abort):
                yield
        finally:
            self._stopped.set()

    @contextmanager
    def holding(self, turn: Turn) -> Iterator[Abort]:
        """Renew a turn's lease during the block. The `Abort` fires if the lease is lost."""
        key, abort = (turn.id, turn.fence), Abort()
        with self._changed:
            self._held[key] = abort
        try:
            yield abort
        finally:
            with self._changed:
                del self._held[key]
                self._changed.notify_all()

    def drain(self, seconds: float) -> None:
        """Claim no more turns, let the steps in progress finish, and release every lease."""
        self.draining.set()
        _run_logged(self._renew)
        with self._changed:
            self._changed.wait_for(lambda: not self._held, seconds)
        with suppress(*TRANSIENT_DB_ERRORS):  # Then the leases expire.
            recovery.release_leases(self.runner_id)
            metrics.flush()
        self._abort([turn_id for turn_id, _ in self._held.copy()])
        with self._changed:
            self._changed.wait_for(lambda: not self._held, 1)

    def _every(self, seconds: float, job: Callable[[], None], *, urgent: bool = False) -> None:
        def repeat() -> None:
            if urgent:  # In a burst, hundreds of turns queue for the pool.
                use_dedicated_connection()
            while not self._stopped.wait(seconds):
                _run_logged(job)

        threading.Thread(target=repeat, name="keeper", daemon=True).start()

    def _sweep(self) -> None:
        """Find the rows that are due. The sweeper's threads act on them."""
        with self._sweeper.taking_over():
            for sweep in (self._requeue_lost_turns, *SWEEPS, self._sender.send_due):
                if not self.draining.is_set():
                    _run_logged(sweep)

    def _requeue_lost_turns(self) -> None:
        """If we could not renew our leases, perhaps no runner could, so allow a grace period.

        The period also ends once we have renewed several times, even if each renewal was late.
        """
        now = time.monotonic()
        had_time = now > self._grace_until or self._renewals >= RENEWALS_PER_LEASE
        if had_time and now < self._renewed_at + settings.LEASE_SECONDS / 2:
            self._renewals = 0
            recovery.requeue_lost_turns()

    def _poll_for_turns(self) -> None:
        """Poll the database for turns whose broker message was lost."""
        for job in map(Job._make, recovery.undelivered_turns(self.runner_id)):
            if job not in self.backlog and not self.draining.is_set():
                threading.Thread(target=self._run_turn, args=job, name="turn", daemon=True).start()

    def _renew(self) -> None:
        with write_tx():
            held, until = self._held.copy(), scheduling.lease_end()
            ours = Turn.objects.filter(
                id__in=[turn_id for turn_id, _ in held],
                state=Turn.State.RUNNING,
                runner_id=self.runner_id,
            )
            runner = Runner(
                id=self.runner_id,
                version=__version__,
                hostname=socket.gethostname(),
                harnesses=self._harnesses,
                load=len(held) + len(self.backlog),
                online_until=timezone.now() if self.draining.is_set() else until,
            )
            Runner.objects.bulk_create(
                [runner],
                update_conflicts=True,
                unique_fields=["id"],
                update_fields=["version", "harnesses", "load", "online_until"],
            )
            # Waiting for a row that a tree's transaction holds could deadlock with it.
            free = ours.select_for_update(skip_locked=True).values_list("id", "fence")
            ours.filter(id__in=[key[0] for key in free if key in held]).update(due_at=until)
        now, gap = time.monotonic(), settings.LEASE_SECONDS / 2
        if now > self._renewed_at + gap:
            self._grace_until = now + gap
        self._renewed_at, self._renewals = now, self._renewals + 1
        for lost in held.keys() - set(ours.values_list("id", "fence")):
            held[lost].trigger()

    def _abort(self, turn_ids: list[str] | None) -> None:
        for (turn_id, _), abort in self._held.copy().items():
            if turn_id in (turn_ids or ()):
                abort.trigger()


def _run_logged(job: Callable[[], None]) -> None:
    try:
        job()
    except TRANSIENT_DB_ERRORS as error:
        log.warning("The keeper's %s cannot reach the database: %s", job.__name__, error)
    except Exception:
        log.exception("The keeper's %s failed, and will be tried again", job.__name__)
    finally:
        close_old_connections()

"""A runner's standing duties: showing that it lives, renewing its leases, and finding due work."""

import logging
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from django.conf import settings
from django.db import close_old_connections, connection
from django.utils import timezone

from omnigent.core.abort import Abort
from omnigent.core.bus import ABORTS, bus
from omnigent.core.db import AWAY, leave_pool, write_tx
from runners import hosting
from runners.backlog import Backlog, Job
from runners.harnesses import registry
from sessions_app import metrics
from sessions_app.coordination import sweeps
from sessions_app.lifecycle import endings, pruning, recovery, scheduling, timers, verdicts
from sessions_app.models import Runner, Turn

log = logging.getLogger(__name__)

SWEEP_SECONDS = 0.5
PRUNE_SECONDS = 600
RENEWALS_PER_LEASE = 5
# Every runner runs all of these, so each must act once however many look.
SWEEPS: tuple[Callable[[], None], ...] = (
    verdicts.expire,
    timers.fire_due,
    sweeps.run,
    hosting.sweep,
    endings.time_out,
)


class Keeper:
    def __init__(self, runner_id: str, run_turn: Callable[..., None]) -> None:
        self.runner_id = runner_id
        self.backlog = Backlog(settings.RUNNER_THREADS)
        self.draining = threading.Event()
        self._stopped = threading.Event()
        self._changed = threading.Condition()
        self._held: dict[tuple[str, int], Abort] = {}  # By turn and fence.
        self._run_turn, self._harnesses = run_turn, registry.available()
        self._renewed_at, self._wary_until = time.monotonic(), 0.0
        self._renewals = 0  # Since we last looked for lost turns.

    @contextmanager
    def on_duty(self) -> Iterator[None]:
        self._renew()
        # Apart, so that a sweep that waits for a lock holds up neither leases nor turns.
        self._every(settings.LEASE_SECONDS / RENEWALS_PER_LEASE, self._renew, urgent=True)
        self._every(SWEEP_SECONDS, self._fetch)
        self._every(SWEEP_SECONDS, self._sweep)
        self._every(min(PRUNE_SECONDS, settings.EVENT_DAYS * 86400 + 1), pruning.prune)
        try:
            with bus().subscribe(ABORTS, self._abort):
                yield
        finally:
            self._stopped.set()

    @contextmanager
    def holding(self, turn: Turn) -> Iterator[Abort]:
        """Keep a lease alive for the block. The `Abort` fires if the turn is taken away."""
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
        """Take no more turns, let the steps in hand finish, and hand everything back."""
        self.draining.set()
        _attempt(self._renew)
        with self._changed:
            self._changed.wait_for(lambda: not self._held, seconds)
        with suppress(*AWAY):  # Then the leases lapse.
            recovery.hand_back_all(self.runner_id)
            metrics.store()
        self._abort([turn_id for turn_id, _ in self._held.copy()])
        with self._changed:
            self._changed.wait_for(lambda: not self._held, 1)

    def _every(self, seconds: float, duty: Callable[[], None], *, urgent: bool = False) -> None:
        def repeat() -> None:
            if urgent:  # In a burst, hundreds of turns queue for the pool.
                leave_pool()
            while not self._stopped.wait(seconds):
                _attempt(duty)
                # SQLite holds on to every closed connection's file until all are closed at once.
                if seconds > SWEEP_SECONDS and connection.vendor == "sqlite":
                    connection.close()

        threading.Thread(target=repeat, name="keeper", daemon=True).start()

    def _sweep(self) -> None:
        for sweep in (self._revive, *SWEEPS):
            if not self.draining.is_set():
                _attempt(sweep)

    def _revive(self) -> None:
        """If we could not renew our leases, maybe nobody could: give the others time to.

        They have had it once we have renewed several times, even if each time was late.
        """
        now = time.monotonic()
        had_time = now > self._wary_until or self._renewals >= RENEWALS_PER_LEASE
        if had_time and now < self._renewed_at + settings.LEASE_SECONDS / 2:
            self._renewals = 0
            recovery.revive()

    def _fetch(self) -> None:
        """Do without the broker's messages that have not come."""
        for job in map(Job._make, recovery.overdue(self.runner_id)):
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
                hostname=socket.gethostname(),
                harnesses=self._harnesses,
                load=len(held) + len(self.backlog),
                online_until=timezone.now() if self.draining.is_set() else until,
            )
            Runner.objects.bulk_create(
                [runner],
                update_conflicts=True,
                unique_fields=["id"],
                update_fields=["harnesses", "load", "online_until"],
            )
            # Waiting for a row that a tree's transaction holds could deadlock with it.
            free = ours.select_for_update(skip_locked=True).values_list("id", "fence")
            ours.filter(id__in=[key[0] for key in free if key in held]).update(due_at=until)
        now, gap = time.monotonic(), settings.LEASE_SECONDS / 2
        if now > self._renewed_at + gap:
            self._wary_until = now + gap
        self._renewed_at, self._renewals = now, self._renewals + 1
        for lost in held.keys() - set(ours.values_list("id", "fence")):
            held[lost].trigger()

    def _abort(self, turn_ids: list[str] | None) -> None:
        for (turn_id, _), abort in self._held.copy().items():
            if turn_id in (turn_ids or ()):
                abort.trigger()


def _attempt(duty: Callable[[], None]) -> None:
    try:
        duty()
    except AWAY as error:
        log.warning("The keeper's %s cannot reach the database: %s", duty.__name__, error)
    except Exception:
        log.exception("The keeper's %s failed, and will be tried again", duty.__name__)
    finally:
        close_old_connections()

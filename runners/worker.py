"""A runner: a Celery worker on a thread of this process, with its keeper."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from celery import current_app
from django.conf import settings
from django.db import close_old_connections

from omnigent.core.ids import new_id
from runners import tasks
from runners.harnesses import registry
from runners.keeper import Keeper
from sessions_app.lifecycle import recovery, scheduling

LOCAL_RUNNER = "runner_local"


@contextmanager
def running(runner_id: str | None = None) -> Iterator[str]:
    """Run turns for the block. Afterwards, steps in hand get some time to finish."""
    if not settings.REDIS_URL:
        runner_id = LOCAL_RUNNER
        recovery.take_over()
    keeper = Keeper(runner_id or f"runner_{new_id()}", tasks.run_turn.run)
    current_app.conf["keeper"] = keeper
    worker = current_app.WorkController(  # type: ignore[call-arg]
        hostname=keeper.runner_id,
        pool="threads",
        concurrency=2 * settings.RUNNER_THREADS,  # The rest only add to the keeper's backlog.
        queues=[scheduling.SHARED_QUEUE, scheduling.queue_of(keeper.runner_id)],
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    with keeper.on_duty():
        threading.Thread(target=worker.start, name="celery", daemon=True).start()
        threading.Thread(target=registry.preload, name="preload", daemon=True).start()
        close_old_connections()
        try:
            yield keeper.runner_id
        finally:
            keeper.drain(settings.DRAIN_SECONDS)

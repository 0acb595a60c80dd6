"""A runner: a Celery worker on a thread of this process, with its keeper."""

import gc
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from celery import current_app
from celery.concurrency.thread import TaskPool
from celery.worker.consumer import Consumer
from django.conf import settings
from django.db import connection

from omnigent.core.ids import new_id
from omnigent.core.threads import ShrinkingPool
from runners.harnesses import registry
from runners.worker import recovery, tasks
from runners.worker.keeper import Keeper
from sessions_app.lifecycle import scheduling

LOCAL_RUNNER = "runner_local"
REFUSED_RETRY_SECONDS = 5


class Threads(TaskPool):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.executor = ShrinkingPool(self.limit, "turn")


class BackoffConsumer(Consumer):
    """Waits after Redis refuses a command. Celery would try again at once, and log each failure."""

    def on_connection_error_after_connected(self, exc: Exception) -> None:
        super().on_connection_error_after_connected(exc)
        if isinstance(exc, self.channel_errors):  # type: ignore[attr-defined]
            time.sleep(REFUSED_RETRY_SECONDS)


@contextmanager
def running(runner_id: str | None = None) -> Iterator[str]:
    """Run turns during the block. On exit, steps in progress get some time to finish."""
    if not settings.REDIS_URL:
        runner_id = LOCAL_RUNNER
        if recovery.expire_all_leases():
            # Imports are slow once reconnecting clients compete for the CPU, so do them now.
            registry.preload()
    keeper = Keeper(runner_id or f"runner_{new_id()}", tasks.run_turn.run)
    current_app.conf["keeper"] = keeper
    worker = current_app.WorkController(
        hostname=keeper.runner_id,
        concurrency=2 * settings.RUNNER_THREADS,  # The rest only add to the keeper's backlog.
        pool=Threads,
        consumer_cls=BackoffConsumer,
        queues=[scheduling.SHARED_QUEUE, scheduling.queue_of(keeper.runner_id)],
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    with keeper.running():
        threading.Thread(target=worker.start, name="celery", daemon=True).start()
        threading.Thread(target=_preload, name="preload", daemon=True).start()
        connection.close()
        try:
            yield keeper.runner_id
        finally:
            keeper.drain(settings.DRAIN_SECONDS)


def _preload() -> None:
    registry.preload()
    gc.freeze()  # What has been loaded stays, so the collector need not walk it again.

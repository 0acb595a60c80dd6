"""A runner: a Celery worker on a thread of this process, with its keeper."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from celery import current_app
from celery.concurrency.thread import TaskPool
from django.conf import settings
from django.db import connection

from omnigent.core.ids import new_id
from omnigent.core.threads import ShrinkingPool
from runners import tasks
from runners.harnesses import registry
from runners.keeper import Keeper
from sessions_app.lifecycle import recovery, scheduling

LOCAL_RUNNER = "runner_local"


class Threads(TaskPool):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.executor = ShrinkingPool(self.limit, "turn")


@contextmanager
def running(runner_id: str | None = None) -> Iterator[str]:
    """Run turns for the block. Afterwards, steps in hand get some time to finish."""
    if not settings.REDIS_URL:
        runner_id = LOCAL_RUNNER
        if recovery.take_over():
            # Now, before clients return: an import crawls while their requests compete with it.
            registry.preload()
    keeper = Keeper(runner_id or f"runner_{new_id()}", tasks.run_turn.run)
    current_app.conf["keeper"] = keeper
    worker = current_app.WorkController(
        hostname=keeper.runner_id,
        concurrency=2 * settings.RUNNER_THREADS,  # The rest only add to the keeper's backlog.
        pool=Threads,
        queues=[scheduling.SHARED_QUEUE, scheduling.queue_of(keeper.runner_id)],
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    with keeper.on_duty():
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

"""The Celery task. It may come late, twice or never: the claim decides who runs a turn."""

import logging
from contextlib import suppress
from functools import partial

from celery import current_app, shared_task
from django.db import close_old_connections

from omnigent.core import logs
from omnigent.core.abort import Aborted
from omnigent.core.db import TRANSIENT_DB_ERRORS
from runners import turn
from runners.turn_context import TurnContext
from runners.worker.backlog import Job
from runners.worker.keeper import Keeper
from sessions_app.lifecycle import leases
from sessions_app.lifecycle.scheduling import RUN_TURN

log = logging.getLogger(__name__)


@shared_task(name=RUN_TURN)
def run_turn(owner_id: int, root_id: str, turn_id: str) -> None:
    keeper: Keeper = current_app.conf["keeper"]
    keeper.backlog.submit(Job(owner_id, root_id, turn_id), partial(_run, keeper))


def _run(keeper: Keeper, job: Job) -> None:
    if keeper.draining.is_set():
        return
    try:
        try:
            claimed = leases.claim(job.root_id, job.turn_id, keeper.runner_id)
        finally:
            keeper.backlog.forget(job)
        if claimed:
            lease, open_calls = claimed
            with (
                logs.about(session_id=lease.session.id, turn_id=job.turn_id),
                keeper.holding(lease.turn) as abort,
                suppress(Aborted),
            ):
                log.info("Turn claimed with fence %d", lease.turn.fence)
                turn.run(TurnContext(lease, abort), open_calls, keeper.draining.is_set)
    except TRANSIENT_DB_ERRORS as error:
        log.warning("Turn %s will be resumed; the database said: %s", job.turn_id, error)
    except BaseException:  # An uncaught error would leak one of the backlog's slots.
        log.exception("Turn %s will be resumed", job.turn_id)
    finally:
        close_old_connections()

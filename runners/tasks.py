"""The Celery task. It may come late, twice or never: the claim decides who runs a turn."""

from contextlib import suppress

from celery import current_app, shared_task
from django.db import close_old_connections

from omnigent.core.abort import Aborted
from runners import turn
from runners.keeper import Keeper
from runners.work import Work
from sessions_app.lifecycle import leases
from sessions_app.lifecycle.scheduling import RUN_TURN


@shared_task(name=RUN_TURN)
def run_turn(root_id: str, turn_id: str) -> None:
    keeper: Keeper = current_app.conf["keeper"]
    if keeper.draining.is_set():
        return
    try:
        if claimed := leases.claim(root_id, turn_id, keeper.runner_id):
            lease, open_calls = claimed
            with keeper.holding(lease.turn) as abort, suppress(Aborted):
                turn.run(Work(lease, abort), open_calls, keeper.draining.is_set)
    finally:
        close_old_connections()

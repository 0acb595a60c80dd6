"""Finding turns that have no live runner, and tasks that have timed out."""

import logging
from datetime import datetime, timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from omnigent.core import logs
from omnigent.core.db import write_tx
from omnigent.core.prepared import prepared
from sessions_app.automation import deliveries
from sessions_app.lifecycle import endings, leases, scheduling, stopping
from sessions_app.lifecycle.sweeping import only_if
from sessions_app.lifecycle.transactions import sweep
from sessions_app.lifecycle.tree import Tree, write
from sessions_app.models import Call, Dispatch, Runner, Turn
from sessions_app.observability import metrics

log = logging.getLogger(__name__)

MAX_LAPSES = 5
# Lower, so that a tool that kills its runner is stopped before the turns beside it are.
MAX_LAPSES_IN_TOOLS = 3
BROKER_DELAY = timedelta(seconds=0.5)


@only_if(lambda now: Turn.objects.filter(due_at__lte=now))
def requeue_lost_turns() -> None:
    """Requeue each turn whose lease has expired, or that is queued for a dead runner."""
    has_live_runner = Q(state=Turn.State.QUEUED, session__runner_id__in=Runner.live().values("id"))
    due = Turn.objects.filter(~has_live_runner, due_at__lte=timezone.now())
    sweep(due, "session__root_id", _requeue)


def _requeue(tree: Tree, turn: Turn) -> None:
    if turn.state == Turn.State.RUNNING and (reason := _count_expired_lease(tree, turn)):
        endings.fail(tree, turn, "execution", "runner_lost", reason)
        return
    scheduling.assign_runner(tree, tree.session(turn.session_id))
    scheduling.requeue(tree, turn)


def _count_expired_lease(tree: Tree, turn: Turn) -> str | None:
    """Returns the reason to fail the turn if its lease has expired too often, else None."""
    tool = turn.calls.filter(state=Call.State.STARTED).values_list("name", flat=True).first()
    write(turn, lapses=turn.lapses + 1, lapses_in_tools=turn.lapses_in_tools + bool(tool))
    tree.after_commit(lambda: metrics.EXPIRED_LEASES.add("tool" if tool else "model"))
    with logs.about(session_id=turn.session_id, turn_id=turn.id):
        log.warning("The lease of %s has expired", turn.runner_id)
    if turn.lapses_in_tools >= MAX_LAPSES_IN_TOOLS:
        times = turn.lapses_in_tools
        return f"Its runner was lost {times} times while a tool ran, the last time {tool}."
    if turn.lapses >= MAX_LAPSES:
        return f"Its runner was lost {turn.lapses} times in a row during one step of this turn."
    return None


def undelivered_turns(runner_id: str) -> list[tuple[int, str, str]]:
    """Returns the owner, root and id of each queued turn whose broker message is overdue."""
    return _queued_before(runner_id, timezone.now() - BROKER_DELAY)


@prepared
def _queued_before(runner_id: str, moment: datetime) -> QuerySet[Turn, tuple[int, str, str]]:
    queued = Turn.objects.filter(
        due_at__lte=moment, state=Turn.State.QUEUED, session__runner_id=runner_id
    )
    return queued.values_list("session__owner_id", "session__root_id", "id")


def release_leases(runner_id: str) -> None:
    running = Turn.objects.filter(
        due_at__isnull=False, state=Turn.State.RUNNING, runner_id=runner_id
    )
    sweep(running, "session__root_id", leases.hand_back)


def expire_all_leases() -> int:
    """For single-process mode, where no lease or broker message survives a restart.

    Returns the number of turns that are now due.
    """
    with write_tx():
        Runner.live().update(online_until=timezone.now())
        deliveries.expire_claims()
        due = Turn.objects.filter(due_at__isnull=False)
        return due.update(due_at=timezone.now() - BROKER_DELAY)


def _late(now: datetime) -> QuerySet[Dispatch]:
    return Dispatch.objects.filter(deadline__lte=now)


@only_if(_late)
def time_out_tasks() -> None:
    sweep(_late(timezone.now()), "child__root_id", stopping.time_out)

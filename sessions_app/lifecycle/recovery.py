"""Finding turns that no runner is seeing to."""

import logging
from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from omnigent.core import logs
from omnigent.core.db import write_tx
from sessions_app import metrics
from sessions_app.lifecycle import endings, scheduling
from sessions_app.lifecycle.tree import Tree, sweep, write
from sessions_app.models import Call, Runner, Turn

log = logging.getLogger(__name__)

MAX_LAPSES = 5
# Lower, so that a tool that kills its runner is stopped before the turns beside it are.
MAX_LAPSES_IN_TOOLS = 3
BROKER_DELAY = timedelta(seconds=0.5)


def revive() -> None:
    """Give a live runner each turn whose lease ran out, or that is queued for a runner now gone."""
    attended = Q(state=Turn.State.QUEUED, session__runner_id__in=Runner.live().values("id"))
    due = Turn.objects.filter(~attended, due_at__lte=timezone.now())
    sweep(due, "session__root_id", _revive)


def _revive(tree: Tree, turn: Turn) -> None:
    if turn.state == Turn.State.RUNNING and (reason := _lapse(tree, turn)):
        endings.fail(tree, turn, "execution", "runner_lost", reason)
        return
    scheduling.bind(tree, tree.session(turn.session_id))
    scheduling.requeue(tree, turn)


def _lapse(tree: Tree, turn: Turn) -> str | None:
    """Count a lost lease. Gives the reason, if the turn has lost too many."""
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


def overdue(runner_id: str) -> list[tuple[int, str, str]]:
    """The owner, root and id of each turn that the broker should have brought a runner by now."""
    queued = Turn.objects.filter(
        due_at__lte=timezone.now() - BROKER_DELAY,
        state=Turn.State.QUEUED,
        session__runner_id=runner_id,
    )
    return list(queued.values_list("session__owner_id", "session__root_id", "id"))


def hand_back(tree: Tree, turn: Turn) -> None:
    """Leave a turn to the next keeper that looks. This is no lapse."""
    write(turn, state=Turn.State.QUEUED, due_at=tree.now)


def hand_back_all(runner_id: str) -> None:
    running = Turn.objects.filter(
        due_at__isnull=False, state=Turn.State.RUNNING, runner_id=runner_id
    )
    sweep(running, "session__root_id", hand_back)


def take_over() -> int:
    """For the only runner that there can be: no earlier lease or broker message is alive.

    Gives the number of turns that are now due.
    """
    with write_tx():
        Runner.live().update(online_until=timezone.now())
        due = Turn.objects.filter(due_at__isnull=False)
        return due.update(due_at=timezone.now() - BROKER_DELAY)

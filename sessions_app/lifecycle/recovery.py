"""Finding turns that no runner is seeing to."""

from django.utils import timezone

from omnigent.core.db import write_tx
from sessions_app.lifecycle import endings, scheduling
from sessions_app.lifecycle.tree import Tree, sweep, write
from sessions_app.models import Runner, Turn

MAX_LAPSES = 5


def revive() -> None:
    """Enqueue again each turn whose lease ran out or whose broker message was lost."""
    sweep(Turn.objects.filter(due_at__lte=timezone.now()), "session__root_id", _revive)


def _revive(tree: Tree, turn: Turn) -> None:
    lapses = turn.lapses + (turn.state == Turn.State.RUNNING)
    if lapses >= MAX_LAPSES:
        message = f"Its runner was lost {lapses} times in a row during one step of this turn."
        endings.fail(tree, turn, "execution", "runner_lost", message)
        return
    scheduling.bind(tree, tree.session(turn.session_id))
    scheduling.requeue(tree, turn, lapses=lapses)


def hand_back(tree: Tree, turn: Turn) -> None:
    """Leave a turn to the next keeper that looks. This is no lapse."""
    write(turn, state=Turn.State.QUEUED, due_at=tree.now)


def hand_back_all(runner_id: str) -> None:
    running = Turn.objects.filter(
        due_at__isnull=False, state=Turn.State.RUNNING, runner_id=runner_id
    )
    sweep(running, "session__root_id", hand_back)
    hurry(runner_id)


def hurry(runner_id: str) -> None:
    """Make due the turns that wait on the queue of a runner that takes no more."""
    queued = Turn.objects.filter(due_at__gt=timezone.now(), state=Turn.State.QUEUED)
    sweep(queued.filter(session__runner_id=runner_id), "session__root_id", hand_back)


def take_over() -> None:
    """For the only runner that there can be: no earlier lease or broker message is alive."""
    with write_tx():
        Runner.live().update(online_until=timezone.now())
        Turn.objects.filter(due_at__isnull=False).update(due_at=timezone.now())

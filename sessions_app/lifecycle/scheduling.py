"""Starting and closing turns, and putting them on a runner's queue."""

import random
from collections.abc import Sequence
from datetime import datetime, timedelta

from celery import current_app
from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from omnigent.core.bus import bus
from omnigent.core.errors import Unavailable
from omnigent.core.prepared import insert, new, prepared
from omnigent.core.text import Json
from sessions_app import wire
from sessions_app.lifecycle import hooks, inputs, phases
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Dispatch, Outcome, PendingInput, Runner, Session, Turn
from sessions_app.wire import events

RUN_TURN = "run_turn"
SHARED_QUEUE = "turns"


@prepared
def turn_in_state(turn_id: str, *, state: str) -> QuerySet[Turn]:
    return Turn.objects.filter(id=turn_id, state=state)


@prepared
def turn_by_id(turn_id: str) -> QuerySet[Turn]:
    return Turn.objects.filter(id=turn_id)


def queue_of(runner_id: str | None) -> str:
    return f"turns.{runner_id}" if runner_id else SHARED_QUEUE


def lease_end() -> datetime:
    return timezone.now() + timedelta(seconds=settings.LEASE_SECONDS)


def assign_runner(tree: Tree, session: Session) -> bool:
    """Give a session a live runner, its root's or one that is not busy, if there is any."""
    live = Runner.loads()
    if session.runner_id in live or not live:
        return bool(live)
    chosen = tree.root.runner_id
    if chosen not in live:
        # At random, because loads are seconds old: a burst would all go to the least busy one.
        (chosen,) = random.choices(list(live), [1 / (load + 10) for load in live.values()])
    tree.change(tree.root, runner_id=chosen, updated_at=tree.root.updated_at)
    if tree.root.tree_size > 1:
        tree.flush()
        unbound = Session.objects.filter(root=tree.root).exclude(runner_id__in=live)
        tree.change_all(list(unbound.values_list("id", flat=True)), runner_id=chosen)
    return True


def require_runner(tree: Tree, session: Session) -> None:
    if not session.busy and not session.outside and not assign_runner(tree, session):
        raise Unavailable(
            "No runner is online. The `runner` command starts one.", code="runner_unavailable"
        )


def start_turn(
    tree: Tree,
    session: Session,
    pending: Sequence[PendingInput],
    taken: Sequence[PendingInput],
    task: Dispatch | None,
) -> None:
    """Queue a turn that answers `taken`, which is all or part of the session's `pending` input."""
    turn = new(
        Turn,
        session_id=session.id,
        task=task,
        round=session.round + 1,
        agent_version=session.agent.version,
        due_at=tree.now,
        phases=phases.initial(tree),
    )
    for each in taken:
        turn.model_override = each.model_override or turn.model_override
        turn.client_tools = each.client_tools or turn.client_tools
    if any(each.kind == inputs.Kind.COMPACT for each in taken):
        has_more = any(map(inputs.needs_answer, taken))
        turn.compaction = Turn.Compaction.FIRST if has_more else Turn.Compaction.ONLY
    insert(turn)
    inputs.open_round(tree, session, pending, taken)
    tree.change(session, active_turn_id=turn.id)
    enqueue(tree, session, turn)


def close_turn(
    tree: Tree,
    turn: Turn,
    outcome: Outcome,
    *,
    state: str | None = None,
    result: str | None = None,
    error: Json | None = None,
) -> None:
    """End an open turn. Its `state` is that of the same name as `outcome`, unless one is given."""
    state = state or Turn.State(outcome)
    ended: Json = {"outcome": outcome, "result": result, "error": error}
    phases.move_turn(tree, turn, state, **ended, due_at=None, finished_at=tree.now)
    hooks.turn_ended.send(tree, turn)
    if turn.background:
        return
    session, failure = tree.session(turn.session_id), error if state == Turn.State.FAILED else None
    tree.change(session, active_turn_id=None)
    tree.touch(session)
    if failure or turn.compaction != Turn.Compaction.ONLY:  # A summary is no piece of work.
        tree.record_ending(session, outcome, failure)
    response = wire.response_object(session, turn, state, failure)
    tree.emit(session, events.ENDINGS[state](response))


def requeue(tree: Tree, turn: Turn) -> None:
    """Hand an open turn to a runner again. Whoever held it can write no more."""
    phases.move_turn(tree, turn, Turn.State.QUEUED, due_at=tree.now, error=None)
    enqueue(tree, tree.session(turn.session_id), turn)


def resume(tree: Tree, turn_id: str) -> None:
    """Go on with a turn if it is parked. One that still runs looks again before it parks."""
    if turn := turn_in_state.first(turn_id, state=Turn.State.PARKED):
        requeue(tree, turn)


def enqueue(tree: Tree, session: Session, turn: Turn) -> None:
    tree.known_turns[turn.id] = turn

    def send() -> None:
        job = (tree.root.owner_id, tree.root.id, turn.id)
        queue = queue_of(session.runner_id)
        current_app.send_task(RUN_TURN, job, queue=queue, argsrepr=turn.id, kwargsrepr="")

    tree.after_commit(lambda: bus().attempt(send))

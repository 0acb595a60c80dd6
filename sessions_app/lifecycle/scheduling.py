"""Making turns and putting them on a runner's queue."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

from celery import current_app
from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from omnigent.core.bus import bus
from omnigent.core.errors import Unavailable
from omnigent.core.prepared import insert, prepared
from omnigent.core.text import Json
from sessions_app import wire
from sessions_app.lifecycle.tree import Tree, write
from sessions_app.models import Runner, Session, Turn

RUN_TURN = "run_turn"
SHARED_QUEUE = "turns"


@prepared
def turn_in_state(turn_id: str, state: str) -> QuerySet[Turn]:
    return Turn.objects.filter(id=turn_id, state=state)


def queue_of(runner_id: str | None) -> str:
    return f"turns.{runner_id}" if runner_id else SHARED_QUEUE


def lease_end() -> datetime:
    return timezone.now() + timedelta(seconds=settings.LEASE_SECONDS)


def set_status(
    tree: Tree, session: Session, status: str, task_status: str | None, error: Json | None = None
) -> None:
    """The one place that writes a status. The session's stream and its parent's hear of it."""
    if session.paused and task_status in (Session.Task.LAUNCHING, Session.Task.IN_PROGRESS):
        status, error = Session.Status.FAILED, error or session.error  # It keeps saying why.
    elif session.paused:
        tree.change(session, paused=False)
    before = (session.status, session.task_status)
    tree.change(session, status=status, task_status=task_status, error=error)
    if status != before[0]:
        tree.emit(
            session,
            "session.status",
            status=status,
            response_id=session.active_turn_id,
            error=error,
        )
    if session.parent_id and (status, task_status) != before:
        tree.emit(
            tree.session(session.parent_id),
            "session.child_session.updated",
            child_session_id=session.id,
            child=wire.child_row(session),
        )


def bind(tree: Tree, session: Session) -> bool:
    """Give a session a live runner, its root's or one that is not busy, if there is any."""
    live = Runner.loads()
    if session.runner_id in live or not live:
        return bool(live)
    chosen = tree.root.runner_id
    if chosen not in live:
        # By lot, since loads are seconds old: a burst would all go to the one that was least busy.
        (chosen,) = random.choices(list(live), [1 / (load + 10) for load in live.values()])
    for member in tree.subtree(tree.root):
        if member.runner_id not in live:
            tree.change(member, runner_id=chosen, updated_at=member.updated_at)
    return True


def require_runner(tree: Tree, session: Session) -> None:
    if not session.busy and not session.outside and not bind(tree, session):
        raise Unavailable(
            "No runner is online. The `runner` command starts one.", code="runner_unavailable"
        )


def wake(tree: Tree, session: Session, **unseen: Any) -> None:
    """Give the session's new input a response: now, or after the one in progress.

    `unseen` says what came (`message`, `notice`, `aside`, `compact`) and what it brings (`tools`,
    `model`). An aside, such as a timer's beat, does not hold back the result of a task.
    """
    brought = {key: value for key, value in unseen.items() if value}
    tree.change(session, unseen=session.unseen | brought)
    if session.active_turn_id is None and not session.outside:
        start_turn(tree, session)


def already_knows(tree: Tree, session: Session) -> None:
    """The notices that wait for the session's next turn tell it nothing new."""
    if "notice" in session.unseen:
        unseen = session.unseen | {"aside": True}
        del unseen["notice"]
        tree.change(session, unseen=unseen)


@contextmanager
def own_doing(tree: Tree, session: Session) -> Iterator[None]:
    """For a tool call with which a session ends its children's work."""
    has_news = "notice" in session.unseen
    yield
    if not has_news:
        already_knows(tree, session)


def start_turn(tree: Tree, session: Session) -> None:
    compaction = Turn.Compaction.FIRST if len(session.unseen) > 1 else Turn.Compaction.ONLY
    turn = Turn(
        session_id=session.id,
        round=session.round + 1,
        agent_version=session.agent.version,
        model_override=session.unseen.get("model"),
        compaction=compaction if "compact" in session.unseen else None,
        client_tools=session.unseen.get("tools", []),
        due_at=tree.now,
    )
    insert(turn)
    tree.change(session, round=turn.round, unseen={}, active_turn_id=turn.id)
    task = Session.Task.LAUNCHING if turn.round == 1 else Session.Task.IN_PROGRESS
    set_status(tree, session, Session.Status.RUNNING, task)
    enqueue(tree, session, turn)


def requeue(tree: Tree, turn: Turn) -> None:
    """Hand an open turn to a runner again. Whoever held it can write no more."""
    write(turn, state=Turn.State.QUEUED, due_at=tree.now)
    enqueue(tree, tree.session(turn.session_id), turn)


def resume(tree: Tree, turn_id: str) -> None:
    """Go on with a turn if it is parked. One that still runs looks again before it parks."""
    if turn := turn_in_state.first(turn_id, Turn.State.PARKED):
        requeue(tree, turn)


def enqueue(tree: Tree, session: Session, turn: Turn) -> None:
    def send() -> None:
        job = (tree.root.owner_id, tree.root.id, turn.id)
        current_app.send_task(RUN_TURN, job, queue=queue_of(session.runner_id))

    tree.after_commit(lambda: bus().attempt(send))

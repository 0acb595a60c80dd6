"""Periodic checks for inactive sessions, expired assignments and undelivered messages.

Each check changes the row that it found, so it acts once, even across a restart.
"""

from datetime import datetime, timedelta

from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone

from omnigent.core.db import write_tx
from omnigent.core.text import cut
from sessions_app import wire
from sessions_app.coordination import nudges, outside, presence, seats, subagents
from sessions_app.coordination.locking import sweep_records
from sessions_app.lifecycle import inputs, status
from sessions_app.lifecycle.sweeping import for_each, only_if
from sessions_app.lifecycle.tree import Tree, write
from sessions_app.lifecycle.user_locks import lock_users
from sessions_app.models import (
    AgentRecord,
    Environment,
    Item,
    Notice,
    PendingInput,
    Session,
    Todo,
    Turn,
)
from sessions_app.models.environments import ALIVE, QUIET

IDLE_AFTER = UNDELIVERED_AFTER = timedelta(minutes=2)
BUSY = (Session.Status.RUNNING, Session.Status.WAITING)

watching_since = timezone.now()  # Downtime of the server does not count as silence.


@only_if(lambda: Environment.objects.all())
def run() -> None:
    for check in (
        _deliver_nudges,
        _expire_assignments,
        _idle_silent_sessions,
        _stop_dead_sessions,
        _report_undelivered,
    ):
        check()


@only_if(nudges.undelivered)
def _deliver_nudges() -> None:
    nudges.deliver()


@only_if(lambda: Todo.objects.filter(active_at__isnull=False))
def _expire_assignments() -> None:
    now = timezone.now()
    due = Todo.objects.filter(active_at__lte=now - F("environment__lapse"))

    def step(owner_id: str, key: str) -> None:
        with write_tx():
            lock_users(int(owner_id))
            if todo := due.filter(id=key).first():
                _renew_or_release(todo, now)

    silent = [todo for todo in due.select_related("environment") if _last_active(todo) < now]
    keys = [(str(todo.environment.owner_id), todo.id) for todo in silent]
    for_each(f"{__name__}._expire_assignments", keys, step)


def _last_active(todo: Todo) -> datetime:
    """Returns the time of the assignee's last activity, which is now if it is busy."""
    assert todo.active_at
    main = Session.objects.filter(id=todo.dispatcher_id or todo.environment.seat_id or "").first()
    times = [todo.active_at]
    for session in (main, *subagents.descendants(main)) if main else ():
        if subagents.has_name(session, todo.assignee or ""):
            record = presence.record_of(session)
            if (record and record.in_command) if session.outside else session.busy:
                return timezone.now()
            times += [record.heard_at] if record else []
            times += [] if session.outside else [session.updated_at]
    return max(times)


def _renew_or_release(todo: Todo, now: datetime) -> None:
    last, name = _last_active(todo), todo.assignee
    if now - last < todo.environment.lapse:
        write(todo, active_at=last)
        return
    write(todo, assignee=None, active_at=None, lapsed=name)
    todo.work.filter(ended_at=None).update(ended_at=now)
    dispatcher = AgentRecord.objects.filter(pk=todo.dispatcher_id).first()
    if recipient := dispatcher or todo.environment.holder:
        title = f"Sub-agent {name} went silent on to-do {todo.id} ({todo.title})"
        minutes = (now - last) // timedelta(minutes=1)
        detail = f"Nothing was heard for {minutes} minutes, so the to-do is back on the list."
        nudges.send(recipient, todo.environment, title, detail)


def _silent_since(moment: datetime) -> QuerySet[AgentRecord]:
    records = AgentRecord.objects.filter(stopped_at=None, heard_at__lte=moment)
    return records.exclude(session__outside="").select_related("session", "environment")


def _silent_at_work(moment: datetime) -> QuerySet[AgentRecord]:
    at_work = Q(session__status__in=BUSY) | Q(compacting=True)
    return _silent_since(moment).filter(at_work, asking=False)


def _silent_leads(moment: datetime) -> QuerySet[AgentRecord]:
    return _silent_since(moment).filter(dispatcher=None)


@only_if(_silent_at_work, ago=IDLE_AFTER)
def _idle_silent_sessions() -> None:
    """Shows an outside session as idle once it has stopped reporting."""

    def due(record: AgentRecord) -> bool:
        in_turn = record.dispatcher_id is None and record.status != "busy"
        silence = timezone.now() - max(record.heard_at, watching_since)
        return silence > (IDLE_AFTER if in_turn else ALIVE) and not record.in_command

    def set_idle(tree: Tree, record: AgentRecord) -> None:
        session = tree.session(record.pk)
        write(record, commands={}, compacting=False)
        status.report(tree, session, Session.Status.IDLE, session.task_status)

    sweep_records(_silent_at_work(timezone.now() - IDLE_AFTER), "session__root_id", set_idle, due)


@only_if(_silent_leads, ago=ALIVE)
def _stop_dead_sessions() -> None:
    def due(record: AgentRecord) -> bool:
        quiet = record.environment.quiet if record.environment else QUIET
        return not record.alive and timezone.now() - record.heard_at > quiet

    sweep_records(_silent_leads(timezone.now() - ALIVE), "session__root_id", seats.end, due)


def _unstarted_turns() -> QuerySet[Turn]:
    return Turn.objects.filter(due_at__isnull=False, state=Turn.State.QUEUED, started_at=None)


def _unread_messages() -> QuerySet[PendingInput]:
    return PendingInput.objects.filter(kind__in=inputs.FROM_PEOPLE)


@only_if(
    lambda: _unstarted_turns().filter(session__record__environment__isnull=False),
    lambda: _unread_messages().filter(session__record__environment__isnull=False),
)
def _report_undelivered() -> None:
    waiting, unread = _unstarted_turns(), _unread_messages()
    behind = Q(id__in=unread.values("session")) | Q(id__in=waiting.values("session"))
    bound = AgentRecord.objects.exclude(environment=None).values("pk")
    ids = list(Session.objects.filter(behind, id__in=bound).values_list("id", flat=True))
    unstarted = waiting.filter(session=OuterRef("session"), round=OuterRef("round"))
    undelivered = Item.objects.filter(
        Q(seq__in=unread.values("item")) | Exists(unstarted),
        ~Exists(Notice.objects.filter(item_id=OuterRef("id"))),
        outside.SENT_BY_PEOPLE,
        session__in=ids,
        session__record__environment__isnull=False,
        created_at__lte=timezone.now() - UNDELIVERED_AFTER,
    )
    sweep_records(undelivered, "session__root_id", _notify)


def _notify(tree: Tree, item: Item) -> None:
    Notice.objects.create(
        environment_id=str(item.session.record.environment_id),
        title=f"Message {item.id} has not reached session {item.session_id}",
        detail=cut(wire.message_text(item.data), 500),
        session_id=item.session_id,
        item_id=item.id,
    )

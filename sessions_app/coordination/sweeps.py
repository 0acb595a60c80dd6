"""What the keeper looks for: silence, lapses and messages that did not arrive.

Each finding changes the row that it was found by, so it is acted on once, also across a restart.
"""

from datetime import datetime, timedelta

from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone

from omnigent.core.db import write_tx
from omnigent.core.text import cut
from sessions_app import wire
from sessions_app.coordination import crew, nudges, outside, presence, seats
from sessions_app.coordination.locking import attend, lock_record
from sessions_app.lifecycle import scheduling
from sessions_app.lifecycle.tree import Tree, write
from sessions_app.models import (
    AgentRecord,
    Environment,
    Item,
    Notice,
    Session,
    Todo,
    Turn,
)
from sessions_app.models.environments import ALIVE, QUIET

SILENT = UNSEEN = timedelta(minutes=2)
BUSY = (Session.Status.RUNNING, Session.Status.WAITING)

watching_since = timezone.now()  # While the server was down, nobody could be heard.


def run() -> None:
    if Environment.objects.exists():
        for look in (nudges.deliver, _lapse, _doubt_silent, _stop_dead, _raise_unseen):
            look()


def _lapse() -> None:
    now = timezone.now()
    due = Todo.objects.filter(active_at__lte=now - F("environment__lapse"))
    for key in [todo.id for todo in due if _last_active(todo) < now]:
        with write_tx():
            lock_record()
            if todo := due.filter(id=key).first():
                _renew_or_release(todo, now)


def _last_active(todo: Todo) -> datetime:
    """Any sign of life counts, and not only a write. Work in hand counts as now."""
    assert todo.active_at
    main = Session.objects.filter(id=todo.dispatcher_id or todo.environment.seat_id or "").first()
    signs = [todo.active_at]
    for session in (main, *crew.of(main)) if main else ():
        if crew.answers_to(session, todo.assignee or ""):
            record = presence.record_of(session)
            if (record and record.in_command) if session.outside else session.busy:
                return timezone.now()
            signs += [record.heard_at] if record else []
            signs += [] if session.outside else [session.updated_at]
    return max(signs)


def _renew_or_release(todo: Todo, now: datetime) -> None:
    last, name = _last_active(todo), todo.assignee
    if now - last < todo.environment.lapse:
        write(todo, active_at=last)
        return
    write(todo, assignee=None, active_at=None, lapsed=name)
    todo.work.filter(ended_at=None).update(ended_at=now)
    dispatcher = AgentRecord.objects.filter(pk=todo.dispatcher_id).first()
    if told := dispatcher or todo.environment.holder:
        title = f"Sub-agent {name} went silent on to-do {todo.id} ({todo.title})"
        minutes = (now - last) // timedelta(minutes=1)
        detail = f"Nothing was heard for {minutes} minutes, so the to-do is back on the list."
        nudges.send(told, todo.environment, title, detail)


def _unheard(silence: timedelta) -> QuerySet[AgentRecord]:
    records = AgentRecord.objects.filter(stopped_at=None, heard_at__lte=timezone.now() - silence)
    return records.exclude(session__outside="").select_related("session", "environment")


def _doubt_silent() -> None:
    """An outside session that says nothing is not shown as working. Nothing is sent to it."""

    def due(record: AgentRecord) -> bool:
        in_turn = record.dispatcher_id is None and record.status != "busy"
        silence = timezone.now() - max(record.heard_at, watching_since)
        return silence > (SILENT if in_turn else ALIVE) and not record.in_command

    def rest(tree: Tree, record: AgentRecord) -> None:
        session = tree.session(record.pk)
        write(record, commands={}, compacting=False)
        scheduling.set_status(tree, session, Session.Status.IDLE, session.task_status)

    at_work = Q(session__status__in=BUSY) | Q(compacting=True)
    attend(_unheard(SILENT).filter(at_work, asking=False), "session__root_id", rest, due)


def _stop_dead() -> None:
    def due(record: AgentRecord) -> bool:
        quiet = record.environment.quiet if record.environment else QUIET
        return not record.alive and timezone.now() - record.heard_at > quiet

    attend(_unheard(ALIVE).filter(dispatcher=None), "session__root_id", seats.end, due)


def _raise_unseen() -> None:
    waiting = Turn.objects.filter(due_at__isnull=False, state=Turn.State.QUEUED, started_at=None)
    behind = Q(unseen__has_key="message") | Q(id__in=waiting.values("session"))
    bound = AgentRecord.objects.exclude(environment=None).values("pk")
    ids = list(Session.objects.filter(behind, id__in=bound).values_list("id", flat=True))
    unbegun = waiting.filter(session=OuterRef("session"), round=OuterRef("round"))
    unseen = Item.objects.filter(
        Q(round__gt=F("session__round"), session__unseen__has_key="message") | Exists(unbegun),
        ~Exists(Notice.objects.filter(item_id=OuterRef("id"))),
        outside.SENT_BY_PEOPLE,
        session__in=ids,
        session__record__environment__isnull=False,
        created_at__lte=timezone.now() - UNSEEN,
    )
    attend(unseen, "session__root_id", _notify)


def _notify(tree: Tree, item: Item) -> None:
    Notice.objects.create(
        environment_id=str(item.session.record.environment_id),
        title=f"Message {item.id} has not reached session {item.session_id}",
        detail=cut(wire.message_text(item.data), 500),
        session_id=item.session_id,
        item_id=item.id,
    )

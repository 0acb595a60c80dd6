"""Timers that a session sets to wake itself later."""

from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import F, QuerySet
from django.utils import timezone

from omnigent.core.errors import Invalid
from sessions_app import content
from sessions_app.automation import clock
from sessions_app.lifecycle import inputs, scheduling
from sessions_app.lifecycle.sweeping import only_if
from sessions_app.lifecycle.transactions import sweep
from sessions_app.lifecycle.tree import Tree, write
from sessions_app.models import Session, Timer

MAX_TIMERS = 100


def start(tree: Tree, session: Session, delay: timedelta, repeat: bool, note: str) -> Timer:
    if repeat and not delay:
        raise Invalid("a repeating timer needs more than 0 seconds")
    if delay < _shortest():
        raise Invalid(
            f"a timer on this server needs at least {settings.MIN_TIMER_SECONDS:g} seconds"
        )
    if session.timers.count() >= MAX_TIMERS:
        raise Invalid(f"a session can have {MAX_TIMERS} timers at once; cancel one first")
    return Timer.objects.create(
        session=session, due_at=tree.now + delay, every=delay if repeat else None, note=note
    )


def cancel(tree: Tree, session: Session, timer_id: str) -> bool:
    """Returns False if the session has no such timer, or it has already fired."""
    return session.timers.filter(id=timer_id).delete()[0] > 0


def _due(now: datetime) -> QuerySet[Timer]:
    return Timer.objects.filter(due_at__lte=now).order_by("due_at")


def fire_due() -> None:
    _fire_all()
    _rewind_all()


@only_if(_due)
def _fire_all() -> None:
    sweep(_due(timezone.now()), "session__root_id", _fire)


def _due_later(now: datetime) -> QuerySet[Timer]:
    return Timer.objects.filter(due_at__gt=now)


@clock.OnSetBack
@only_if(_due_later)
def _rewind_all() -> None:
    """A repeating timer is never due later than one interval from now."""
    latest_possible = F("every") + (timezone.now() + _shortest() + clock.TOLERANCE)
    sweep(Timer.objects.filter(due_at__gt=latest_possible), "session__root_id", _rewind)


def _rewind(tree: Tree, timer: Timer) -> None:
    write(timer, due_at=tree.now + _interval(timer))


def _fire(tree: Tree, timer: Timer) -> None:
    """Missed intervals, and those that pass while the last notice is unread, send one notice."""
    session = tree.session(timer.session_id)
    if not session.pending_inputs.filter(kind=inputs.Kind.TIMER, sender=timer.id).exists():
        note = f"\nnote: '{timer.note}'" if timer.note else ""
        data = content.user_message(f"[System: timer {timer.id} fired]{note}", is_meta=True)
        scheduling.assign_runner(tree, session)
        inputs.deliver(tree, session, data, inputs.Kind.TIMER, sender=timer.id)
    if timer.every:
        every = _interval(timer)
        intervals = max((tree.now - timer.due_at) // every, 0) + 1
        write(timer, due_at=timer.due_at + intervals * every)
    else:
        timer.delete()


def _interval(timer: Timer) -> timedelta:
    assert timer.every
    return max(timer.every, _shortest())  # The timer may be older than the setting.


def _shortest() -> timedelta:
    return timedelta(seconds=settings.MIN_TIMER_SECONDS)

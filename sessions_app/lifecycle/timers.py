"""Setting timers, and waking a session when one is due."""

from datetime import timedelta

from django.utils import timezone

from omnigent.core.errors import Invalid
from sessions_app import content
from sessions_app.lifecycle import messages, scheduling
from sessions_app.lifecycle.tree import Tree, sweep, write
from sessions_app.models import Session, Timer

MAX_TIMERS = 100


def start(tree: Tree, session: Session, delay: timedelta, repeat: bool, note: str) -> Timer:
    if repeat and not delay:
        raise Invalid("a repeating timer needs more than 0 seconds")
    if session.timers.count() >= MAX_TIMERS:
        raise Invalid(f"a session can have {MAX_TIMERS} timers at once; cancel one first")
    return Timer.objects.create(
        session=session, due_at=tree.now + delay, every=delay if repeat else None, note=note
    )


def cancel(tree: Tree, session: Session, timer_id: str) -> bool:
    """False if the session has no such timer, or it has fired."""
    return session.timers.filter(id=timer_id).delete()[0] > 0


def fire_due() -> None:
    due = Timer.objects.filter(due_at__lte=timezone.now()).order_by("due_at")
    sweep(due, "session__root_id", _fire)


def _fire(tree: Tree, timer: Timer) -> None:
    """Beats that were missed, or that come before the last one was taken up, count as one."""
    session = tree.session(timer.session_id)
    if not (session.unseen and timer.fired_round > session.round):
        note = f"\nnote: '{timer.note}'" if timer.note else ""
        data = content.user_message(f"[System: timer {timer.id} fired]{note}", is_meta=True)
        scheduling.bind(tree, session)
        timer.fired_round = messages.deliver(tree, session, data, aside=True).round
    if timer.every:
        beats = max((tree.now - timer.due_at) // timer.every, 0) + 1
        write(timer, due_at=timer.due_at + beats * timer.every, fired_round=timer.fired_round)
    else:
        timer.delete()

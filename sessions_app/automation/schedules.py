"""Schedules, each due time of which is recorded once, with its run, under the schedule's lock."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import cache
from itertools import chain, islice, takewhile

from django.contrib.auth.models import User
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from omnigent.core.db import write_tx
from omnigent.core.errors import Conflict, Refusal
from omnigent.core.text import Json
from sessions_app.automation import clock, firings, records, recurrence
from sessions_app.lifecycle.sweeping import for_each, only_if
from sessions_app.models import Firing, Schedule

Status, CatchUp = Firing.Status, Schedule.CatchUp

MAX_CATCH_UP = 24  # Missed times that wait to run, with `catch_up: all`.
MAX_LATENESS = timedelta(seconds=60)
# A time that is due as this runner starts may be another runner's to fire.
_HANDOVER = timedelta(seconds=2)
_BATCH = 1000

_MISSED = (Status.SKIPPED, "missed", "The server was not running at that time.")
_OVERLAP = (Status.SKIPPED, "overlap", "The run before it had not ended.")


def create(owner: User, fields: Json) -> Schedule:
    schedule = Schedule(owner=owner)
    _apply(schedule, fields)
    return records.add(schedule)


def update(schedule: Schedule, fields: Json) -> Schedule:
    with records.locked(schedule) as current:
        _record_due_times(current, timezone.now())  # A pause or new times must not drop any.
        _apply(current, fields)
        current.save()
    return current


def _apply(schedule: Schedule, fields: Json) -> None:
    was_paused, timing = schedule.is_paused, (*recurrence.FORMS, "timezone")
    has_new_times = recurrence.set_timing(schedule, fields)
    firings.configure(schedule, {key: fields[key] for key in fields if key not in timing})
    if schedule.is_paused:
        if not was_paused:
            firings.pause(schedule)
    elif was_paused or has_new_times:
        since = schedule.starts_at if has_new_times else timezone.now()
        schedule.next_run_at = _restart(schedule, since)
        schedule.failures = 0


def _restart(schedule: Schedule, moment: datetime) -> datetime | None:
    """Forget what a clock that was ahead has recorded but not run. Returns the next time."""
    not_run = schedule.firings.filter(status__in=(Status.SKIPPED, Status.SCHEDULED))
    not_run.filter(scheduled_at__gt=moment).delete()
    schedule.starts_at = min(schedule.starts_at, moment)
    return next(_times_after(schedule, moment), None)


def _times_after(schedule: Schedule, moment: datetime) -> Iterator[datetime]:
    """Without those that were recorded before the clock was set back."""
    later = schedule.firings.filter(manual=False, scheduled_at__gt=moment)
    recorded = set(later.values_list("scheduled_at", flat=True))
    return (each for each in recurrence.times_after(schedule, moment) if each not in recorded)


def run_now(schedule: Schedule) -> Firing:
    """Start a run outside the schedule's times, even if it is paused."""
    with records.locked(schedule) as current:
        if _would_overlap(current):
            raise Conflict("Its previous run has not ended. Wait for it, or stop its session.")
        firings.start(current, firing := Firing(schedule=current, manual=True), current.prompt)
    return firing


def fire_due() -> None:
    _first_poll()
    _advance_all()
    _rewind_all()


def _due_later(now: datetime) -> QuerySet[Schedule]:
    return Schedule.objects.filter(next_run_at__gt=now)


def _ended_later(now: datetime) -> QuerySet[Firing]:
    return Firing.objects.filter(finished_at__gt=now)


@clock.OnSetBack
@only_if(_due_later, _ended_later)
def _rewind_all() -> None:
    """Go on from now with each schedule that was advanced or changed at a later time."""
    now = timezone.now()
    later = now + clock.TOLERANCE
    recorded = Firing.objects.filter(schedule=OuterRef("id"), manual=False, scheduled_at__gt=later)
    is_ahead = Q(Exists(recorded) | Q(updated_at__gt=later), state=Schedule.State.ACTIVE)
    for schedule_id in list(Schedule.objects.filter(is_ahead).values_list("id", flat=True)):
        with write_tx():
            if schedule := records.lock(Schedule, schedule_id).filter(is_ahead).first():
                times = (schedule.next_run_at, _restart(schedule, now))  # The first may be due.
                schedule.next_run_at = min(filter(None, times), default=None)
                schedule.save(update_fields=["next_run_at", "starts_at"])


def _due(now: datetime) -> QuerySet[Schedule]:
    return Schedule.objects.filter(next_run_at__lte=now).order_by("next_run_at")


def _startable() -> QuerySet[Firing]:
    running = Firing.objects.filter(schedule=OuterRef("schedule"), status=Status.RUNNING)
    may_start = Q(schedule__allow_overlap=True) | ~Exists(running)
    return Firing.objects.filter(may_start, status=Status.SCHEDULED)


@only_if(_due, _startable)
def _advance_all() -> None:
    due = _due(timezone.now()).values_list("id", flat=True)
    ids = [*due, *_startable().values_list("schedule", flat=True)]
    for_each(__name__, [(each, each) for each in dict.fromkeys(ids)], _advance)


@cache
def _first_poll() -> datetime:
    return timezone.now()


def _advance(schedule_id: str, _: str) -> None:
    with write_tx():
        if schedule := records.lock(Schedule, schedule_id).first():
            _record_due_times(schedule, timezone.now())
            _start_next(schedule)


def _record_due_times(schedule: Schedule, now: datetime) -> None:
    if (first := schedule.next_run_at) is None or first > now:
        return
    times = chain([first], _times_after(schedule, first))
    due = list(islice(takewhile(lambda each: each <= now, times), _BATCH + MAX_CATCH_UP))
    if len(due) == _BATCH + MAX_CATCH_UP:  # The next poll goes on with the rest.
        due, endings = due[:_BATCH], [firings.ending(*_MISSED)] * _BATCH
    else:
        endings = _decide(schedule, due, now)
    Firing.objects.bulk_create(
        Firing(schedule=schedule, scheduled_at=each, **fields)
        for each, fields in zip(due, endings, strict=True)
    )
    schedule.next_run_at = next(_times_after(schedule, due[-1]), None)
    schedule.save(update_fields=["next_run_at"])


def _decide(schedule: Schedule, due: list[datetime], now: datetime) -> list[Json]:
    """For each due time, the fields of its firing: none if it is to run."""
    was_before_start = due[-1] + _HANDOVER < _first_poll() <= now  # The clock may have gone back.
    is_late = now - due[-1] > MAX_LATENESS or was_before_start
    missed = firings.ending(*_MISSED)
    if schedule.catch_up == CatchUp.ALL and (is_late or len(due) > 1):
        room = MAX_CATCH_UP - schedule.firings.filter(status=Status.SCHEDULED).count()
        return [{} if len(due) - index <= room else missed for index in range(len(due))]
    if schedule.catch_up == CatchUp.SKIP and is_late:
        return [missed] * len(due)
    latest = firings.ending(*_OVERLAP) if _would_overlap(schedule) else {}
    return [*[missed] * (len(due) - 1), latest]


def _would_overlap(schedule: Schedule) -> bool:
    return not schedule.allow_overlap and schedule.firings.filter(status__in=Firing.OPEN).exists()


def _start_next(schedule: Schedule) -> None:
    if not schedule.allow_overlap and schedule.firings.filter(status=Status.RUNNING).exists():
        return
    if firing := schedule.firings.filter(status=Status.SCHEDULED).order_by("scheduled_at").first():
        try:
            firings.start(schedule, firing, schedule.prompt)
        except Refusal as refusal:
            firings.count_outcome(schedule, firings.fail(firing, refusal).error)

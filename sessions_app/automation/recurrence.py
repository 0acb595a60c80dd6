"""The times at which a schedule is due, from its RRULE, its cron expression or its single time."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache
from itertools import islice, pairwise
from zoneinfo import ZoneInfo, available_timezones

from django.conf import settings
from django.utils import timezone

from omnigent.core.errors import Invalid
from omnigent.core.text import Json
from sessions_app.models import Schedule

FORMS = ("rrule", "cron", "run_at")
PREVIEWED = 5
_CHECKED = 50


def set_timing(schedule: Schedule, fields: Json) -> bool:
    """Apply the fields that say when it runs. Returns whether any changed, or raises `Invalid`."""
    before = [getattr(schedule, name) for name in (*FORMS, "timezone")]
    schedule.timezone = _zone_name(fields.get("timezone", schedule.timezone))
    # A new form replaces the old one.
    replaces = any(fields.get(name) for name in FORMS)
    for name in FORMS:
        setattr(schedule, name, fields.get(name, None if replaces else getattr(schedule, name)))
    if schedule.run_at and timezone.is_naive(schedule.run_at):
        schedule.run_at = schedule.run_at.replace(tzinfo=ZoneInfo(schedule.timezone))
    if sum(bool(getattr(schedule, name)) for name in FORMS) != 1:
        raise Invalid("Give exactly one of `rrule`, `cron` and `run_at`.")
    if before == [getattr(schedule, name) for name in (*FORMS, "timezone")]:
        return False
    schedule.starts_at = timezone.now()
    _check_times(schedule)
    return True


def times_after(schedule: Schedule, moment: datetime) -> Iterator[datetime]:
    """In UTC, and each later than the one before, also where the clocks change."""
    for each in _times_from(schedule, moment):
        if (instant := each.astimezone(UTC)) > moment:
            yield (moment := instant)


def preview(schedule: Schedule) -> list[datetime]:
    if (first := schedule.next_run_at) is None:
        return []
    return [first, *islice(times_after(schedule, first), PREVIEWED - 1)]


def preview_of(fields: Json) -> list[datetime]:
    """The first times of a schedule that is not stored."""
    set_timing(schedule := Schedule(), fields)
    return list(islice(times_after(schedule, schedule.starts_at), PREVIEWED))


def describe(schedule: Schedule) -> str:
    from cronsim import CronSim

    if schedule.run_at:
        words = (
            f"Once, on {schedule.run_at.astimezone(ZoneInfo(schedule.timezone)):%Y-%m-%d at %H:%M}"
        )
    else:
        words = schedule.rrule or CronSim(str(schedule.cron), schedule.starts_at).explain()
    return f"{words} ({schedule.timezone})"


def _times_from(schedule: Schedule, moment: datetime) -> Iterator[datetime]:
    from cronsim import CronSim, CronSimError

    from sessions_app.automation.rrules import Rule

    zone = ZoneInfo(schedule.timezone)
    if schedule.run_at:
        return iter([schedule.run_at])
    if schedule.rrule:
        return Rule(schedule.rrule, schedule.starts_at, zone).times_after(moment)
    try:
        return CronSim(str(schedule.cron), moment.astimezone(zone))
    except CronSimError as error:
        example = "`0 9 * * MON-FRI` is 09:00 on weekdays"
        raise Invalid(f"cron: {error}. For example, {example}.") from None


def _check_times(schedule: Schedule) -> None:
    if schedule.run_at and not 2000 < schedule.run_at.year < 9000:
        raise Invalid("run_at: that year is out of range.")
    times, gaps = times_after(schedule, schedule.starts_at), settings.MIN_SCHEDULE_SECONDS
    if not (first := list(islice(times, _CHECKED))):
        if schedule.run_at:
            raise Invalid("run_at: that time has passed.")
        raise Invalid(f"{'rrule' if schedule.rrule else 'cron'}: it has no time in the next years.")
    if any((later - earlier).total_seconds() < gaps for earlier, later in pairwise(first)):
        raise Invalid(f"On this server, a schedule's times must be at least {gaps:g} s apart.")


def _zone_name(name: str) -> str:
    if (found := zone_names().get(name.strip().lower())) is None:
        raise Invalid(f"timezone: {name!r} is not an IANA time zone, such as Europe/Paris or UTC.")
    return found


@cache
def zone_names() -> dict[str, str]:
    """By their lower-case form."""
    return {name.lower(): name for name in sorted(available_timezones() - {"localtime"})}

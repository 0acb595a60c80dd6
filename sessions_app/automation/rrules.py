"""Expands an RFC 5545 recurrence rule, within a bounded number of years.

dateutil picks the days, one year at a time. Given a whole rule it would replay it from its start on
every call, and search until the year 9999 if it never matches.
"""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from itertools import groupby, islice, product, takewhile
from zoneinfo import ZoneInfo

from dateutil import rrule as dateutil_rrule

from omnigent.core.errors import Invalid

MAX_YEARS_AHEAD = 8
MAX_COUNT = 10_000

_WEEKDAYS = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")
_MINUTES_PER_PERIOD = {"MINUTELY": 1, "HOURLY": 60}
_FREQUENCIES = (*_MINUTES_PER_PERIOD, "DAILY", "WEEKLY", "MONTHLY", "YEARLY")
_RANGES = {
    "INTERVAL": (1, 10_000),
    "COUNT": (1, MAX_COUNT),
    "BYSECOND": (0, 59),
    "BYMINUTE": (0, 59),
    "BYHOUR": (0, 23),
    "BYMONTH": (1, 12),
    "BYMONTHDAY": (-31, 31),
    "BYYEARDAY": (-366, 366),
    "BYWEEKNO": (-53, 53),
    "BYSETPOS": (-366, 366),
}
_DAY_FILTERS = ("BYMONTH", "BYMONTHDAY", "BYYEARDAY", "BYWEEKNO")


class Rule:
    """A rule whose DTSTART is the local midnight before `start`. `COUNT` counts from `start`."""

    def __init__(self, text: str, start: datetime, zone: ZoneInfo) -> None:
        self._start, self._zone, self._first_day = start, zone, start.astimezone(zone).date()
        parts = _split(text)
        self._frequency = _choice("FREQ", parts.pop("FREQ", ""), _FREQUENCIES)
        self._week_start = _WEEKDAYS.index(_choice("WKST", parts.pop("WKST", "MO"), _WEEKDAYS))
        until, weekdays = parts.pop("UNTIL", None), parts.pop("BYDAY", None)
        self._until = None if until is None else _until(until, zone)
        self._numbers = {name: _numbers(name, value) for name, value in parts.items()}
        self._interval = self._numbers.get("INTERVAL", [1])[0]
        self._weekdays = set() if weekdays is None else set(map(self._weekday, weekdays.split(",")))
        self._step = self._interval * _MINUTES_PER_PERIOD.get(self._frequency, 0)  # In minutes.
        if self._step and "BYSETPOS" in parts:
            raise Invalid(f"rrule: BYSETPOS cannot be used with FREQ={self._frequency}.")

    def times_after(self, moment: datetime) -> Iterator[datetime]:
        """In UTC and in order."""
        count = self._numbers.get("COUNT", [None])[0]
        since = self._start if count else max(moment, self._start)
        times = islice(self._instants(since, moment.year + MAX_YEARS_AHEAD), count)
        allowed = takewhile(lambda each: self._until is None or each <= self._until, times)
        return (each for each in allowed if each > moment)

    def _weekday(self, text: str) -> dateutil_rrule.weekday:
        has_months = self._frequency == "MONTHLY" or "BYMONTH" in self._numbers
        most = 0 if self._frequency not in ("MONTHLY", "YEARLY") else 5 if has_months else 53
        found = re.fullmatch(rf"([+-]?[1-9][0-9]?)?({'|'.join(_WEEKDAYS)})", text.strip())
        if not found or abs(int(found[1] or 0)) > most:
            raise Invalid(f"rrule: BYDAY={text} is not valid with FREQ={self._frequency}.")
        return dateutil_rrule.weekday(_WEEKDAYS.index(found[2]), int(found[1] or 0) or None)

    def _instants(self, since: datetime, last_year: int) -> Iterator[datetime]:
        first_day = since.astimezone(self._zone).date() - timedelta(days=1)
        # From the year before, because a week can begin there.
        years = range(first_day.year - 1, last_year + 1)
        days = (day for year in years for day in self._days_of(year))
        for period, group in groupby(days, self._period):
            in_period = list(group)
            is_chosen = self._step or (period - self._period(self._first_day)) % self._interval == 0
            if is_chosen and in_period[-1] >= first_day:
                for day, clock_times in self._clock_times(in_period):
                    for instant in self._in_utc(day, clock_times) if day >= first_day else ():
                        if instant > since:
                            yield (since := instant)

    def _days_of(self, year: int) -> list[date]:
        filters = {name.lower(): self._numbers.get(name) for name in _DAY_FILTERS}
        weekdays, first = self._weekdays, self._first_day
        if not weekdays and not self._numbers.keys() & _DAY_FILTERS[1:]:
            if self._frequency == "WEEKLY":
                weekdays = {dateutil_rrule.weekday(first.weekday())}
            elif self._frequency in ("MONTHLY", "YEARLY"):
                filters["bymonthday"] = [first.day]
            if self._frequency == "YEARLY":
                filters["bymonth"] = filters["bymonth"] or [first.month]
        if self._frequency == "MONTHLY":  # So that 1MO is the first Monday of each month.
            filters["bymonth"] = filters["bymonth"] or list(range(1, 13))
        # Apart, because dateutil would take BYDAY=MO,1FR to mean days that are both.
        plain = [each for each in weekdays or dateutil_rrule.weekdays if not each.n]
        numbered = [each for each in weekdays if each.n]
        rules = (
            dateutil_rrule.rrule(
                dateutil_rrule.YEARLY,
                datetime(year, 1, 1),
                interval=10_000,  # Only this year.
                wkst=self._week_start,
                byweekday=chosen,
                **filters,  # type: ignore[arg-type]
            )
            for chosen in (plain, numbered)
            if chosen
        )
        return sorted({each.date() for rule in rules for each in rule})

    def _period(self, day: date) -> int:
        return {
            "YEARLY": day.year,
            "MONTHLY": day.year * 12 + day.month,
            "WEEKLY": (day.toordinal() - 1 - self._week_start) // 7,
        }.get(self._frequency, day.toordinal())

    def _clock_times(self, days: list[date]) -> list[tuple[date, list[time]]]:
        """The times on each day of one period."""
        given = self._numbers
        hours, minutes = given.get("BYHOUR"), given.get("BYMINUTE")
        if self._step:
            offset = (self._first_day - days[0]).days * 1440 % self._step
            slots = [divmod(minute, 60) for minute in range(offset, 1440, self._step)]
            slots = [slot for slot in slots if not hours or slot[0] in hours]
            if self._frequency == "HOURLY":
                slots = [(hour, minute) for hour, _ in slots for minute in minutes or [0]]
            slots = [slot for slot in slots if not minutes or slot[1] in minutes]
        else:
            slots = list(product(hours or [0], minutes or [0]))
        times = [time(*slot, second) for slot in slots for second in given.get("BYSECOND", [0])]
        if "BYSETPOS" not in given:
            return [(day, times) for day in days]
        total = len(days) * len(times)
        chosen = {(n - (n > 0)) % total for n in given["BYSETPOS"] if abs(n) <= total}
        return [(days[n // len(times)], [times[n % len(times)]]) for n in sorted(chosen)]

    def _in_utc(self, day: date, clock_times: list[time]) -> list[datetime]:
        """When the clocks go back, a rule for every hour also fires in the repeated one."""
        local = [datetime.combine(day, each, self._zone) for each in clock_times]
        instants = {each.astimezone(UTC) for each in local}
        if 0 < self._step <= 60 and "BYHOUR" not in self._numbers:
            instants |= {
                max(each.replace(fold=n).astimezone(UTC) for n in (0, 1)) for each in local
            }
        return sorted(instants)


def _split(text: str) -> dict[str, str]:
    parts: dict[str, str] = {}
    for part in filter(str.strip, text.strip().upper().removeprefix("RRULE:").split(";")):
        name, _, value = map(str.strip, part.partition("="))
        if name not in (*_RANGES, "FREQ", "WKST", "UNTIL", "BYDAY"):
            raise Invalid(
                f"rrule: {name[:40]} is not a part of a rule such as FREQ=DAILY;BYHOUR=9."
            )
        if name in parts:
            raise Invalid(f"rrule: {name} is given twice.")
        parts[name] = value
    return parts


def _choice(name: str, value: str, choices: tuple[str, ...]) -> str:
    if value not in choices:
        raise Invalid(f"rrule: {name} must be one of {', '.join(choices)}.")
    return value


def _numbers(name: str, text: str) -> list[int]:
    low, high = _RANGES[name]
    values = [each.strip() for each in text.split(",")] if name.startswith("BY") else [text]
    for each in values:
        is_number = re.fullmatch(r"[+-]?[0-9]{1,5}", each)
        if not is_number or not low <= int(each) <= high or (low and not int(each)):
            but = ", other than 0" if low < 0 else ""
            raise Invalid(f"rrule: {name} takes whole numbers from {low} to {high:,}{but}.")
    return sorted(set(map(int, values)))


def _until(text: str, zone: ZoneInfo) -> datetime:
    """A date includes its whole day."""
    try:
        until = datetime.fromisoformat(text if "T" in text else f"{text}T235959")
    except ValueError:
        raise Invalid("rrule: UNTIL must look like 20301231 or 20301231T090000Z.") from None
    return until if until.tzinfo else until.replace(tzinfo=zone)

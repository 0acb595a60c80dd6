"""The times that an RRULE, a cron expression or a single time stands for."""

import random
from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest
from dateutil.rrule import rrulestr

from omnigent.core.errors import Invalid
from sessions_app.automation import recurrence
from sessions_app.models import Schedule


def times(start, count=3, after=None, **fields):
    start = datetime.fromisoformat(f"{start}Z")
    found = recurrence.times_after(Schedule(starts_at=start, **fields), after or start)
    return [f"{each:%m-%d %H:%M}" for each in islice(found, count)]


def random_rule(dice):
    def some(values):
        return ",".join(map(str, dice.sample(values, dice.randint(1, 3))))

    frequency = dice.choice(["MINUTELY", "HOURLY", "DAILY", "WEEKLY", "MONTHLY", "YEARLY"])
    parts = {"FREQ": frequency, "INTERVAL": dice.choice([1, 1, 2, 3, 7])}
    weekdays = ["MO", "TU", "FR", "SU"]
    if frequency == "MONTHLY" and dice.random() < 0.5:
        weekdays = ["1MO", "-1FR", "3SU"]
    days = dice.choice([{"BYDAY": some(weekdays)}, {"BYMONTHDAY": some([1, 15, 28, -1])}])
    optional = days | {"BYMINUTE": some([0, 21, 42]), "WKST": dice.choice(["MO", "SU"])}
    if frequency != "MINUTELY":
        optional["BYHOUR"] = some([0, 6, 18])
    if frequency in ("MONTHLY", "YEARLY"):
        optional |= {"BYSETPOS": dice.choice([1, -1]), "BYMONTH": some([1, 7, 12])}
    parts |= {name: value for name, value in optional.items() if dice.random() < 0.5}
    return ";".join(f"{name}={value}" for name, value in parts.items())


def test_random_rules_agree_with_dateutil_from_any_later_moment():
    dice, start, compared = random.Random(1), datetime(2031, 1, 1, tzinfo=UTC), 0
    for _ in range(50):
        rule = random_rule(dice)
        moment = start + timedelta(days=dice.uniform(0, 3 if "MINUTELY" in rule else 400))
        end = moment + timedelta(days=2000)
        ours = recurrence.times_after(Schedule(rrule=rule, starts_at=start), moment)
        theirs = rrulestr(rule, dtstart=start).xafter(moment, 5)
        expected = [each for each in theirs if each < end]
        assert [each for each in islice(ours, 5) if each < end] == expected, rule
        compared += len(expected)
    assert compared > 200


@pytest.mark.parametrize(
    "form", [{"cron": "30 2 * * *"}, {"rrule": "FREQ=DAILY;BYHOUR=2;BYMINUTE=30"}]
)
def test_a_daily_time_comes_once_on_the_days_that_the_clocks_change(form):
    spring = times("2031-03-29T00:00", timezone="Europe/Paris", **form)
    autumn = times("2031-10-25T00:00", timezone="Europe/Paris", **form)

    assert [each[:8] for each in spring] == ["03-29 01", "03-30 01", "03-31 00"]
    assert autumn == ["10-25 00:30", "10-26 00:30", "10-27 01:30"]
    for minutes in (30, 50, 70, 100):  # Also when asked during the repeated hour.
        moment = datetime(2031, 10, 26, tzinfo=UTC) + timedelta(minutes=minutes)
        later = times("2031-10-25T00:00", 1, moment, timezone="Europe/Paris", **form)
        assert later == ["10-27 01:30"]


@pytest.mark.parametrize("form", [{"cron": "0 * * * *"}, {"rrule": "FREQ=HOURLY"}])
@pytest.mark.parametrize(("eve", "day"), [("03-29", "03-30"), ("10-25", "10-26")])
def test_an_hourly_time_comes_every_hour_while_the_clocks_change(form, eve, day):
    found = times(f"2031-{eve}T23:30", 4, timezone="Europe/Paris", **form)

    assert found == [f"{day} 0{hour}:00" for hour in range(4)]


def test_count_and_until_end_a_rule():
    day_five = datetime(2031, 1, 5, tzinfo=UTC)

    assert times("2031-01-01T10:00", rrule="FREQ=DAILY;COUNT=2") == ["01-02 00:00", "01-03 00:00"]
    assert times("2031-01-01T10:00", after=day_five, rrule="FREQ=DAILY;COUNT=2") == []
    assert times("2031-01-01T10:00", rrule="FREQ=DAILY;BYHOUR=9;UNTIL=20310102") == ["01-02 09:00"]


def test_letter_case_a_prefix_and_spaces_do_not_matter():
    fields = {"rrule": " rrule:freq=weekly; byday=mo, fr;byhour=9;\r\n", "timezone": "asia/tokyo"}

    found = recurrence.preview_of(fields)

    assert len(found) == 5
    assert {f"{each:%a %H:%M}" for each in found} == {"Mon 00:00", "Fri 00:00"}


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({}, "exactly one"),
        ({"cron": "* * * * *", "rrule": "FREQ=DAILY"}, "exactly one"),
        ({"cron": "61 * * * *"}, "cron: Bad minute"),
        ({"cron": "* * * * * *"}, "60 s apart"),
        ({"cron": "0 9 * * *", "timezone": "../UTC"}, "IANA"),
        ({"rrule": "FREQ=SECONDLY"}, "FREQ must be"),
        ({"rrule": "FREQ=DAILY;INTERVAL=0"}, "INTERVAL takes"),
        ({"rrule": "FREQ=DAILY;BYDAY=1MO"}, "BYDAY=1MO"),
        ({"rrule": "DTSTART:20300101\nRRULE:FREQ=DAILY"}, "not a part"),
        ({"rrule": "FREQ=MINUTELY;BYMONTH=2;BYMONTHDAY=30"}, "no time"),
        ({"run_at": datetime(2020, 1, 1)}, "has passed"),
    ],
)
def test_a_bad_time_is_refused_with_its_cause(fields, said):
    with pytest.raises(Invalid, match=said):
        recurrence.preview_of(fields)

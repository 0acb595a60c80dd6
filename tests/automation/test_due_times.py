"""What becomes of each due time, on a clock that the test sets."""

import threading
from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from sessions_app import catalog
from sessions_app.accounts import users
from sessions_app.automation import deliveries, firings, schedules, timers, triggers, webhooks
from sessions_app.models import Delivery, Dispatch, Firing, Schedule, Session, Timer, Turn
from tests.support import stepping

pytestmark = pytest.mark.django_db(transaction=True)

START = datetime(2031, 1, 1, tzinfo=UTC)


class Hourly:
    def __init__(self, monkeypatch):
        self.now = START
        monkeypatch.setattr(timezone, "now", lambda: self.now)
        monkeypatch.setattr(schedules, "_first_poll", lambda: self.started)
        self.started = START

    def create(self, **fields):
        agent = catalog.register(users.admin(), catalog.Upload(stepping.files(), trusted=True))
        given = {"name": "Report", "prompt": "Go.", "agent_id": agent.id, "cron": "0 * * * *"}
        self.schedule = schedules.create(users.admin(), given | fields)

    def poll(self, hours):
        self.now = START + timedelta(hours=hours)
        schedules.fire_due()

    def finish_run(self):
        turn = Turn.objects.get(state="queued")
        stepping.run_turn(turn.session_id, turn.id)

    @property
    def history(self):
        found = reversed(firings.newest_first(self.schedule))
        return [each.error_code or each.status for each in found]


@pytest.fixture
def hourly(monkeypatch):
    return Hourly(monkeypatch)


def test_a_time_fires_once_even_if_the_clock_goes_back(hourly):
    hourly.create(allow_overlap=True)

    for hours in (0.99, 1, 1, 0.5, 1):
        hourly.poll(hours)
    assert hourly.history == ["running"]
    hourly.poll(0.5)
    schedules.update(hourly.schedule, {"state": "paused"})
    schedules.update(hourly.schedule, {"state": "active"})
    for hours in (1, 2):
        hourly.poll(hours)

    assert hourly.history == ["running", "running"]
    assert Dispatch.objects.count() == 2


@pytest.mark.parametrize("is_resumed", [False, True])
def test_the_times_that_a_clock_far_ahead_has_skipped_still_come(hourly, is_resumed):
    hourly.create(allow_overlap=True)
    hourly.poll(4)

    if is_resumed:
        hourly.now = START + timedelta(hours=0.5)
        schedules.update(hourly.schedule, {"state": "paused"})
        schedules.update(hourly.schedule, {"state": "active"})
        assert hourly.history == ["running"]
    else:
        hourly.poll(0.5)
    hourly.poll(1)
    assert hourly.history == ["running", "running"]
    hourly.poll(5)

    assert hourly.history == ["running", "missed", "missed", "running", "running"]
    assert Dispatch.objects.count() == 3


def test_a_schedule_and_a_runner_that_began_on_a_clock_far_ahead_work_once_it_is_right(hourly):
    hourly.started = hourly.now = START + timedelta(days=400)
    hourly.create(catch_up="skip", cron=None, rrule="FREQ=HOURLY")
    hourly.poll(400 * 24)

    hourly.poll(0.5)
    hourly.poll(1)

    assert hourly.history == ["running"]


def test_a_runner_does_not_undo_the_work_of_one_whose_clock_is_ahead(hourly):
    hourly.create(allow_overlap=True)
    hourly.poll(0.5)

    hourly.now = START + timedelta(hours=4)
    schedules._advance_all()  # The other runner.
    hourly.poll(0.6)

    assert hourly.history == ["missed", "missed", "missed", "running"]


def test_timers_retries_and_rate_limits_do_not_wait_for_the_date_of_a_wrong_clock(
    hourly, monkeypatch
):
    team, stopped = stepping.Team(monkeypatch), threading.Event()
    stopped.set()  # So that nothing is sent.
    fields = {"name": "T", "prompt": "Go.", "agent_id": team.agent.id, "max_runs_per_hour": 1}
    trigger = triggers.create(users.admin(), fields)
    hook = {"url": "http://127.0.0.1/hook", "events": ["run.failed"]}
    webhooks.send_test(webhooks.create(users.admin(), hook, ""))
    polls = (timers.fire_due, deliveries.Sender(stopped).send_due)

    hourly.now = ahead = START + timedelta(days=400)
    team.act(stepping.ROOT, timers.start, timedelta(hours=1), True, "")
    triggers.receive(trigger, triggers.Event({}, {}))
    Firing.objects.update(scheduled_at=ahead)  # The models' defaults read the real clock.
    Delivery.objects.update(due_at=ahead + timedelta(seconds=5))
    for hourly.now in (ahead, START):
        for poll in polls:
            poll()

    assert Timer.objects.get().due_at == START + timedelta(hours=1)
    assert Delivery.objects.get().due_at == START
    assert triggers.receive(trigger, triggers.Event({}, {})).firing.status == "running"


@pytest.mark.parametrize(
    ("catch_up", "history"),
    [
        ("latest", ["missed", "missed", "running"]),
        ("skip", ["missed", "missed", "missed"]),
        ("all", ["running", "scheduled", "scheduled"]),
    ],
)
def test_catch_up_decides_about_missed_times(hourly, catch_up, history):
    hourly.create(catch_up=catch_up)

    hourly.poll(3.5)
    hourly.poll(3.6)

    assert hourly.history == history


def test_skip_also_skips_a_time_in_a_short_restart(hourly):
    hourly.create(catch_up="skip")
    hourly.started = START + timedelta(hours=1, seconds=10)

    hourly.poll(1.003)
    hourly.poll(2)

    assert hourly.history == ["missed", "running"]


def test_all_runs_the_latest_missed_times_in_order_after_a_long_outage(hourly):
    hourly.create(catch_up="all")

    hourly.poll(1100.5)
    hourly.poll(1100.5)
    hourly.finish_run()
    hourly.poll(1100.6)

    assert hourly.history == [*["missed"] * 1076, "succeeded", "running", *["scheduled"] * 22]


def test_a_time_during_the_run_before_is_skipped(hourly):
    hourly.create()

    hourly.poll(1)
    hourly.poll(2)
    hourly.finish_run()
    hourly.poll(3)

    assert hourly.history == ["succeeded", "overlap", "running"]


def test_a_change_drops_no_time_that_was_due_and_a_pause_is_not_caught_up(hourly):
    hourly.create()

    hourly.now = START + timedelta(hours=2.5)
    schedules.update(hourly.schedule, {"state": "paused"})
    hourly.poll(5.5)
    schedules.update(hourly.schedule, {"state": "active"})
    hourly.poll(6)

    assert hourly.history == ["missed", "paused", "running"]


def test_a_schedule_whose_agent_is_gone_is_paused_with_that_reason(hourly):
    hourly.create()
    catalog.remove(hourly.schedule.agent, users.admin())

    for hours in range(1, 8):
        hourly.poll(hours)

    hourly.schedule.refresh_from_db()
    assert hourly.history == ["agent_deleted"] * 5
    assert "Its agent was deleted" in hourly.schedule.paused_reason


def test_a_label_in_an_agents_file_does_not_count_against_a_schedule(hourly):
    hourly.create()
    Schedule.objects.update(failures=3)
    files = stepping.files(labels={"omnigent.schedule_id": hourly.schedule.id})
    agent = catalog.register(users.admin(), catalog.Upload(files, trusted=True))
    trigger = triggers.create(users.admin(), {"name": "T", "prompt": "Go.", "agent_id": agent.id})

    triggers.receive(trigger, triggers.Event({}, {}))
    hourly.finish_run()

    assert Firing.objects.get().status == "succeeded"
    assert Schedule.objects.get().failures == 3


def test_a_triggers_new_model_and_effort_reach_the_session_that_it_continues(hourly):
    hourly.create()
    fields = {"name": "T", "prompt": "Go.", "agent_id": hourly.schedule.agent_id}
    trigger = triggers.create(users.admin(), fields | {"session_key": "1"})
    triggers.receive(trigger, triggers.Event({}, {}))
    hourly.finish_run()

    trigger = triggers.update(trigger, {"model_override": "big", "reasoning_effort": "high"})
    triggers.receive(trigger, triggers.Event({}, {}))

    session = Session.objects.get()
    assert session.model_override == "big"
    assert session.reasoning_effort == "high"


def test_pruning_keeps_only_the_old_deliveries_that_can_still_be_sent(hourly):
    hourly.now = datetime.now(UTC)  # The models' defaults read the real clock.
    fields = {"url": "http://127.0.0.1/hook", "events": ["run.failed"]}
    active, paused = (webhooks.create(users.admin(), fields, "") for _ in range(2))
    waiting, sent, _ = map(webhooks.send_test, (active, active, paused))
    Delivery.objects.filter(id=sent.id).update(due_at=None, status="succeeded")
    webhooks.update(paused, {"state": "paused"})
    deliveries.prune()
    assert Delivery.objects.count() == 3

    hourly.now = waiting.created_at + timedelta(days=31)
    deliveries.prune()

    assert list(Delivery.objects.all()) == [waiting]


def test_old_history_is_pruned_down_to_the_latest(hourly):
    hourly.create(catch_up="skip")
    hourly.poll(150.5)
    firings.prune()
    assert Firing.objects.count() == 150

    hourly.now += timedelta(days=91)
    firings.prune()

    assert Firing.objects.count() == 100
    assert Firing.objects.earliest("scheduled_at").scheduled_at == START + timedelta(hours=51)

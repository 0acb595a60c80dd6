"""The critical path in known situations. The state machine checks it on random trees."""

from datetime import datetime, timedelta

import pytest
from django.utils import timezone

from runners import tool_calls
from runners.harnesses.base import ModelError
from sessions_app.accounts import users
from sessions_app.lifecycle import budgets, stopping
from sessions_app.models import Turn
from tests.support.policies import fixed
from tests.support.stepping import CHILD, ROOT, Team, call, during, send, sub_agent

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def takes(monkeypatch):
    """Makes a model step during which the clock jumps by so many seconds."""

    class Clock(datetime):
        ahead = timedelta()

        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + cls.ahead

    def jump(seconds):
        Clock.ahead += timedelta(seconds=seconds)

    monkeypatch.setattr(timezone, "datetime", Clock)
    return lambda seconds, answer="Done.": during(lambda: jump(seconds), answer)


@pytest.fixture
def timeline(client):
    client.force_login(users.admin())
    return lambda team: client.get(f"/sessions/{team.root_id}/timeline", HTTP_HOST="localhost")


def minutes(page):
    """Where the time went."""
    shares = page.context["shares"]
    assert sum(share.percent for share in shares) == pytest.approx(100)
    return {share.kind: round(share.seconds / 60) for share in shares if share.seconds > 30}


def slowest(page):
    steps = page.context["slowest"]
    return [
        (lane.title(), round(span.seconds / 60)) for span, _, lane in steps if span.seconds > 30
    ]


@pytest.mark.parametrize(("slots", "parallel"), [(5, False), (1, True)])
def test_children_that_take_turns_are_all_on_the_path(
    monkeypatch, takes, timeline, slots, parallel
):
    team = Team(monkeypatch, subtasks={"max_concurrency": slots})
    team.run(ROOT, call("run_subtasks", tasks=["Dig deep", "Glance"], parallel=parallel))
    team.run(CHILD, takes(540))
    team.run(CHILD, takes(120))
    team.run(ROOT, "Both are done.")

    page = timeline(team)

    assert slowest(page) == [("Dig deep", 9), ("Glance", 2)]
    assert minutes(page) == {"model": 11}
    assert [lane.name() for lane in page.context["lanes"]] == ["lead", "subtask", "subtask"]
    assert "Waiting for a slot · 9 min" in page.text


def test_of_parallel_children_only_the_last_to_end_is_on_the_path(monkeypatch, takes, timeline):
    team = Team(monkeypatch, subtasks=True)
    team.run(ROOT, call("run_subtasks", tasks=["Dig deep", "Glance"]))
    team.run(CHILD, during(lambda: team.run(CHILD, takes(120)), takes(420)))
    team.run(ROOT, "Both are done.")

    assert slowest(timeline(team)) == [("Dig deep", 9)]


def test_a_pause_is_a_wait_for_budget_and_no_model_call(monkeypatch, takes, timeline):
    team = Team(monkeypatch, limits={"max_tokens": 1})
    team.run(ROOT, takes(60, call("sys_read_inbox")))
    takes(300)()

    paused = timeline(team)
    team.act(ROOT, budgets.set_limits, {"max_tokens": 100})
    team.run(ROOT, takes(60))

    assert minutes(paused) == {"paused": 5, "model": 1}
    assert paused.context["model_calls"] == 1
    assert minutes(timeline(team)) == {"paused": 5, "model": 2}


@pytest.mark.parametrize("phase", ["tool_call", "tool_result"])
def test_a_tools_time_counts_before_or_after_its_approval(monkeypatch, takes, timeline, phase):
    monkeypatch.setattr(tool_calls, "_run_tool", lambda inv: takes(240)())
    dig = {"type": "function", "callable": "tests.support.functions.echo"}
    team = Team(monkeypatch, tools={"dig": dig}, policies={"gate": fixed("ask", phase)})
    team.run(ROOT, call("dig", text="deep"))
    takes(120)()
    team.resolve(ROOT, "accept")
    team.run(ROOT, "Done.")

    assert minutes(timeline(team)) == {"tool": 4, "person": 2}


def test_the_pause_before_a_retry_is_not_the_models_time(monkeypatch, takes, timeline):
    def overloaded():
        raise ModelError("rate_limited", "Slow down.", retryable=True, retry_after=180)

    monkeypatch.setattr("omnigent.core.abort.Abort.sleep", lambda _, seconds: takes(seconds)())
    team = Team(monkeypatch, executor={"harness": "scripted", "retry": {"jitter": False}})
    team.run(ROOT, takes(60, overloaded), takes(60))

    assert minutes(timeline(team)) == {"backoff": 3, "model": 2}


@pytest.mark.parametrize("refusals", [1, 2])
def test_calls_refused_as_too_long_are_the_models_time(monkeypatch, takes, timeline, refusals):
    def too_long():
        raise ModelError("context_length_exceeded", "Too long.")

    def stop():
        team.act(ROOT, stopping.interrupt)

    monkeypatch.setattr("runners.prompting.compaction.MODEL_LOOPS", {"scripted"})
    team = Team(monkeypatch)
    team.run(ROOT, "Hello.")
    team.post("Go on.")
    refused = [takes(120, too_long)] * refusals  # The second is a request for a summary.
    team.run(ROOT, *refused, takes(60, "A summary."), during(stop, "Late."))

    assert minutes(timeline(team)) == {"model": 2 * refusals + 1}


def test_turns_of_an_older_release_still_add_up(monkeypatch, takes, timeline):
    team = Team(monkeypatch, tools={"scout": sub_agent()})
    team.run(ROOT, takes(60, send("scout")), "Sent.")
    team.run(CHILD, takes(300))
    team.run(ROOT, takes(60))
    Turn.objects.update(phases=None)

    assert minutes(timeline(team)) == {"model": 7}

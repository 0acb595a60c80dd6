"""What a person does to a session has no effect beyond the one that they meant."""

import pytest

from sessions_app import accounts, catalog
from sessions_app.lifecycle import endings, scheduling
from tests.support.policies import fixed
from tests.support.stepping import CHILD, ROOT, Team, call, files, outage, send, sub_agent

pytestmark = pytest.mark.django_db(transaction=True)

SCOUT = {"scout": sub_agent()}


def test_a_message_sent_before_declining_a_call_is_answered(monkeypatch):
    team = Team(monkeypatch, timers=True, policies={"gate": fixed("ask", "tool_call")})
    team.run(ROOT, call("sys_timer_set", seconds=5))

    team.post("Do this instead.")
    team.resolve(ROOT, "decline")
    team.run(ROOT, "Done.")

    assert team.read() == ["Go.", endings.INTERRUPTED, "Do this instead."]


def test_a_budget_raised_in_the_file_frees_the_children_of_a_failed_root(monkeypatch):
    tools = {"scout": sub_agent(timers=True)}
    team = Team(monkeypatch, limits={"max_tokens": 4}, tools=tools)
    team.run(ROOT, send("scout"), outage)
    team.run(CHILD, call("sys_timer_cancel", timer_id="none"))
    assert team.at(CHILD).paused

    catalog.replace(team.agent, accounts.admin(), files(limits={"max_tokens": 99}, tools=tools))
    team.post("Go on.")

    assert team.queued(CHILD)


def test_a_failed_child_is_still_failed_after_a_summary(monkeypatch):
    team = Team(monkeypatch, tools=SCOUT)
    team.run(ROOT, send("scout"), "Sent.")
    team.run(CHILD, outage)

    team.act(CHILD, scheduling.wake, compact=True)
    team.run(CHILD)

    assert team.at(CHILD).task_status == "failed"


def test_interrupting_a_summary_leaves_the_request_standing(monkeypatch):
    team = Team(monkeypatch, tools=SCOUT)
    team.run(ROOT, send("scout"), "Sent.")

    team.act(ROOT, scheduling.wake, compact=True)
    team.act(ROOT, endings.interrupt)
    team.run(CHILD, "Report.")
    team.run(ROOT, "Thanks.")

    assert team.read() == ["Go.", *team.notices(ROOT)]

"""What a person does to a session has no effect beyond the one that they meant."""

import pytest
from django.utils import timezone

from sessions_app import catalog
from sessions_app.accounts import users
from sessions_app.automation import timers
from sessions_app.lifecycle import inputs, stopping
from sessions_app.models import Dispatch, Timer
from tests.support.agents import function
from tests.support.policies import fixed
from tests.support.stepping import CHILD, ROOT, Team, call, during, files, outage, send, sub_agent

pytestmark = pytest.mark.django_db(transaction=True)

SCOUT = {"scout": sub_agent()}


def test_a_message_sent_before_declining_a_call_is_answered(monkeypatch):
    team = Team(monkeypatch, timers=True, policies={"gate": fixed("ask", "tool_call")})
    team.run(ROOT, call("sys_timer_set", seconds=5))

    team.post("Do this instead.")
    team.resolve(ROOT, "decline")
    team.run(ROOT, "Done.")

    assert team.read() == ["Go.", stopping.INTERRUPTED, "Do this instead."]


def test_a_budget_raised_in_the_file_frees_the_children_of_a_failed_root(monkeypatch):
    tools = {"scout": sub_agent(timers=True)}
    team = Team(monkeypatch, limits={"max_tokens": 4}, tools=tools)
    team.run(ROOT, send("scout"), outage)
    team.run(CHILD, call("sys_timer_cancel", timer_id="none"))
    assert team.at(CHILD).paused

    catalog.replace(team.agent, users.admin(), files(limits={"max_tokens": 99}, tools=tools))
    team.post("Go on.")

    assert team.queued(CHILD)


def test_a_failed_child_is_still_failed_after_a_summary(monkeypatch):
    team = Team(monkeypatch, tools=SCOUT)
    team.run(ROOT, send("scout"), "Sent.")
    team.run(CHILD, outage)

    team.act(CHILD, inputs.add, inputs.Kind.COMPACT)
    team.run(CHILD)

    assert team.at(CHILD).task_status == "failed"


def test_interrupting_a_summary_leaves_the_request_standing(monkeypatch):
    team = Team(monkeypatch, tools=SCOUT)
    team.run(ROOT, send("scout"), "Sent.")

    team.act(ROOT, inputs.add, inputs.Kind.COMPACT)
    team.act(ROOT, stopping.interrupt)
    team.run(CHILD, "Report.")
    team.run(ROOT, "Thanks.")

    assert team.read() == ["Go.", *team.notices(ROOT)]


def test_a_cancelled_question_fails_a_blocking_child_although_a_person_wrote_to_it(monkeypatch):
    team = Team(monkeypatch, tools={"scout": sub_agent(call="task")})
    team.run(ROOT, call("task_scout", objective="Go."))
    team.run(CHILD, call("sys_ask_parent", question="May I?"))

    team.post("Just do it.", CHILD)
    team.resolve(CHILD, "cancel")
    team.run(CHILD, "As you say.")

    assert Dispatch.objects.get().state == "failed"
    assert team.at(ROOT).error["code"] == "question_unanswered"


def fire_timers():
    Timer.objects.update(due_at=timezone.now())
    timers.fire_due()


def test_a_roots_cancelled_question_is_a_failure_although_a_timer_is_due(monkeypatch):
    team = Team(monkeypatch, timers=True, tools={"interview": function("interview")})
    team.run(ROOT, call("sys_timer_set", seconds=5), call("interview", questions=["May I?"]))

    fire_timers()
    team.resolve(ROOT, "cancel")

    root = team.at(ROOT)
    assert (root.outcome, root.error["code"]) == ("failed", "question_unanswered")
    assert team.queued(ROOT) is None


def test_a_summary_that_was_asked_for_does_not_hide_a_failure(monkeypatch):
    team = Team(monkeypatch)

    team.run(ROOT, during(lambda: team.act(ROOT, inputs.add, inputs.Kind.COMPACT), outage))
    team.run(ROOT)

    root = team.at(ROOT)
    assert (root.status, root.outcome, root.error["message"]) == ("failed", "failed", "Down.")


def test_an_interrupted_lead_stays_stopped_although_a_result_waits(monkeypatch):
    team = Team(monkeypatch, tools=SCOUT)

    def report_then_interrupt():
        team.run(CHILD, "Report.")
        team.act(ROOT, stopping.interrupt)

    team.run(ROOT, send("scout"), during(report_then_interrupt, "Late."))
    assert (team.queued(ROOT), team.at(ROOT).outcome) == (None, "cancelled")

    team.post("Go on.")
    team.run(ROOT, "Thanks.")
    assert sum("Report." in text for text in team.read()) == 1


def test_neither_an_interrupts_marker_nor_a_timer_restarts_a_script(monkeypatch):
    calls = [
        {"tool": "sys_session_send", "args": {"agent": "scout", "args": "{input}"}},
        {"tool": "sys_timer_set", "args": {"seconds": 5}},
    ]
    script = [{"calls": calls}, {"after_results": 1, "say": "{results}"}]
    scout = sub_agent(executor={"harness": "scripted", "script": ["Report."]})
    executor = {"harness": "scripted", "script": script}
    team = Team(monkeypatch, executor=executor, timers=True, tools={"scout": scout})
    monkeypatch.undo()  # The real scripted harness.
    team.run(ROOT)

    fire_timers()
    team.run(ROOT)
    team.act(ROOT, stopping.interrupt)
    team.run(CHILD)
    team.run(ROOT)

    assert Dispatch.objects.count() == 1
    assert team.at(ROOT).outcome == "completed"

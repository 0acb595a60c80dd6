"""A parent gets its child's real result, whatever else happens at that moment."""

import pytest
from django.utils import timezone

from sessions_app.lifecycle import endings, timers
from sessions_app.models import Dispatch, Timer
from tests.support.policies import cel, fixed
from tests.support.stepping import CHILD, GRANDCHILD, ROOT, Team, call, outage, send, sub_agent

pytestmark = pytest.mark.django_db(transaction=True)

LEAF = {"leaf": sub_agent()}
NO_EFFECT = call("sys_timer_cancel", timer_id="none")


def delegating(monkeypatch, **childs_keys):
    team = Team(monkeypatch, tools={"scout": sub_agent(**childs_keys)})
    team.run(ROOT, send("scout"), "Sent.")
    return team


def outcome():
    return Dispatch.objects.values_list("state", "result").get(parent__depth=ROOT)


@pytest.mark.parametrize(
    ("end", "expected"),
    [(lambda: "Report.", ("completed", "Report.")), (outage, ("failed", "Down."))],
)
def test_a_timer_that_fires_during_the_last_answer_does_not_hold_it(monkeypatch, end, expected):
    team = delegating(monkeypatch, timers=True)

    def beat():
        Timer.objects.update(due_at=timezone.now())
        timers.fire_due()
        return end()

    team.run(CHILD, call("sys_timer_set", seconds=5, repeat=True), beat)

    assert outcome() == expected


@pytest.mark.parametrize(
    ("tool", "key"), [("sys_cancel_task", "task_id"), ("sys_session_close", "conversation_id")]
)
def test_a_childs_own_cancel_does_not_replace_its_answer(monkeypatch, tool, key):
    team = delegating(monkeypatch, tools=LEAF)

    team.run(CHILD, send("leaf"), lambda: call(tool, **{key: team.at(GRANDCHILD).id}), "Report.")
    team.run(CHILD, "Yes, I cancelled it.")

    assert outcome() == ("completed", "Report.")


@pytest.mark.parametrize(("is_read", "result"), [(True, "First."), (False, "Second.")])
def test_only_an_unread_result_holds_back_an_answer(monkeypatch, is_read, result):
    team = delegating(monkeypatch, tools=LEAF, timers=True)

    def leaf_ends():
        team.run(GRANDCHILD, "Found.")
        return call("sys_read_inbox") if is_read else NO_EFFECT

    team.run(CHILD, send("leaf"), leaf_ends, "First.")
    team.run(CHILD, "Second.")

    assert outcome() == ("completed", result)


def test_after_an_empty_answer_the_result_is_the_text_before_it(monkeypatch):
    team = delegating(monkeypatch, timers=True)

    team.run(CHILD, ["Report.", NO_EFFECT], [])

    assert outcome() == ("completed", "Report.")


def test_a_denied_message_does_not_take_a_result_with_it(monkeypatch):
    deny = cel('event.type == "request" && event.data.user_content.contains("secret")')
    policies = {
        "deny": {key: deny[key] for key in ("handler", "factory_params")},
        "gate": fixed("allow", "tool_result"),
    }
    team = delegating(monkeypatch, tools=LEAF, policies=policies)

    def both_arrive():
        team.run(GRANDCHILD, "Found.")
        team.post("Tell it.")
        team.run(ROOT, send("scout", "The secret."), "Sent.")
        return "Waiting."

    team.run(CHILD, send("leaf"), both_arrive)
    team.run(CHILD, "Report.")

    assert "Found." in team.read()[-1]
    assert "The secret." not in team.read()
    assert outcome() == ("completed", "Report.")


def test_a_question_answered_before_it_was_shown_is_not_taken_for_a_result(monkeypatch):
    gate = {"gate": fixed("ask", "tool_result", tools=["sys_ask_parent", NO_EFFECT.name])}
    team = Team(monkeypatch, policies=gate, timers=True, tools={"scout": sub_agent()})

    def answer_unasked():
        team.run(CHILD, call("sys_ask_parent", question="Where?"))
        return [send("scout", "North."), NO_EFFECT]

    team.run(ROOT, send("scout"), answer_unasked)
    team.run(CHILD)
    team.resolve(ROOT, "accept")
    team.run(ROOT, "Sent.")

    assert (outcome(), team.notices(ROOT)) == (("running", ""), [])


def test_a_result_whose_approval_was_interrupted_is_put_to_the_person_again(monkeypatch):
    gate = {"gate": fixed("ask", "tool_result")}
    team = Team(monkeypatch, policies=gate, tools={"scout": sub_agent()})
    team.run(ROOT, send("scout"))
    team.resolve(ROOT, "accept")
    team.run(ROOT, "Sent.")
    team.run(CHILD, "Report.")
    team.run(ROOT)

    team.act(ROOT, endings.interrupt)
    team.post("Go on.")
    team.run(ROOT)
    team.resolve(ROOT, "accept")
    team.run(ROOT, "Thanks.")

    assert "Report." in team.read()[-1]


def test_a_child_that_timed_out_reads_failed_as_its_task_does(monkeypatch):
    team = delegating(monkeypatch, timeout=5)

    Dispatch.objects.update(deadline=timezone.now())
    endings.time_out()

    child = team.at(CHILD)
    assert outcome() == (child.task_status, child.error["message"])
    assert (child.task_status, child.error["code"]) == ("failed", "task_timeout")

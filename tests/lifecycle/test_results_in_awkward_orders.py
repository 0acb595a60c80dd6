"""A parent gets its child's real result, whatever else happens at that moment."""

import pytest
from django.utils import timezone

from omnigent.core.abort import Abort, Aborted
from omnigent.core.errors import Conflict
from runners import turn
from runners.turn_context import TurnContext
from runners.worker import recovery
from sessions_app.automation import timers
from sessions_app.lifecycle import dispatches, leases, retries, sessions, stopping, task_results
from sessions_app.models import Dispatch, Timer, Turn
from tests.support.policies import denying, fixed
from tests.support.stepping import (
    CHILD,
    GRANDCHILD,
    ROOT,
    Team,
    call,
    during,
    outage,
    send,
    sub_agent,
)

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


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        ("Report.", ("completed", "Report.")),
        (" ", ("failed", "The answer was empty, also when asked again.")),
    ],
)
def test_an_empty_answer_is_asked_for_once_more(monkeypatch, second, expected):
    team = delegating(monkeypatch, timers=True)

    team.run(CHILD, ["I will look first.", NO_EFFECT], [])
    assert outcome() == ("running", "")
    team.run(CHILD, second)

    assert outcome() == expected


@pytest.mark.parametrize("steer", [False, True])
def test_a_persons_question_gets_its_own_reply_and_is_not_the_result(monkeypatch, steer):
    team = delegating(monkeypatch)

    team.run(CHILD, during(lambda: team.post("How is it going?", CHILD, steer=steer), "Report."))
    team.run(CHILD, "Fine, thanks.")

    assert team.read()[-1] == "How is it going?"
    assert outcome() == ("completed", "Report.")
    assert len(team.notices(ROOT)) == 1


def test_a_reply_to_a_person_is_not_the_result_of_a_child_that_waits_for_its_own(monkeypatch):
    team = delegating(monkeypatch, tools=LEAF)
    team.run(CHILD, send("leaf"), "Waiting.")

    team.post("How is it going?", CHILD)
    team.run(CHILD, during(lambda: team.run(GRANDCHILD, "Found."), "Fine, thanks."))
    assert outcome() == ("running", "")
    team.run(CHILD, "Report.")

    assert outcome() == ("completed", "Report.")


def follow_up(team, text):
    def event():
        team.post("Tell it.")
        team.run(ROOT, send("scout", text), "Sent.")

    return event


@pytest.mark.parametrize(
    ("keys", "answers", "result"),
    [
        ({}, ["First.", "Second."], "First.\n\nSecond."),
        ({"output_schema": {"type": "array"}}, ["[1]", "[2]"], "[2]"),
        ({"output_schema": {"type": "array"}, "max_repairs": 0}, ["[1]", "No JSON."], "[1]"),
    ],
)
def test_a_message_from_the_parent_adds_to_a_finished_answer(monkeypatch, keys, answers, result):
    team = delegating(monkeypatch, **keys)

    team.run(CHILD, during(follow_up(team, "Also 2024."), answers[0]))
    team.run(CHILD, answers[1])

    assert outcome() == ("completed", result)


def test_a_later_failure_does_not_lose_a_finished_answer(monkeypatch):
    team = delegating(monkeypatch)

    team.run(CHILD, during(follow_up(team, "Also 2024."), "Report."))
    team.run(CHILD, outage)

    state, result = outcome()
    assert state == "failed"
    assert result.startswith("Down.")
    assert result.endswith("Report.")


def test_a_denied_later_message_is_a_note_after_the_report(monkeypatch):
    team = delegating(monkeypatch, policies={"deny": denying("secret")})

    team.run(CHILD, during(follow_up(team, "The secret."), "Report."))
    team.run(CHILD)

    state, result = outcome()
    assert state == "completed"
    assert result.startswith("Report.\n\n[System:")
    assert "denied by policy" in result


def test_a_task_whose_only_message_is_denied_fails(monkeypatch):
    team = delegating(monkeypatch, policies={"deny": denying("Go")})

    team.run(CHILD)

    assert Dispatch.objects.values_list("state", "outcome").get() == ("failed", "denied")


@pytest.mark.parametrize("from_admin", [False, True])
def test_the_parent_gets_the_result_of_a_retry_once(monkeypatch, from_admin):
    team = delegating(monkeypatch)
    team.run(CHILD, outage)
    team.run(ROOT, "It failed.")

    def press(tree, child):
        if from_admin:
            retries.retry(tree, Turn.objects.get(state="failed"))
        else:
            retries.try_again(tree, child)

    team.act(CHILD, press)
    with pytest.raises(Conflict):
        team.act(CHILD, press)
    assert team.at(ROOT).status == "waiting"
    team.run(CHILD, "Report.")
    team.run(ROOT, "Thanks.")

    _, retried = team.notices(ROOT)
    assert "Report." in retried
    assert task_results.RETRY in retried


def test_a_task_that_has_settled_stays_as_it_is(monkeypatch):
    team = delegating(monkeypatch)
    stale = Dispatch.objects.get()
    team.run(CHILD, "Report.")

    team.act(
        ROOT, lambda tree, _: dispatches.settle(tree, stale, "cancelled", "", state="cancelled")
    )

    assert outcome() == ("completed", "Report.")
    assert len(team.notices(ROOT)) == 1


def test_a_denied_message_does_not_take_a_result_with_it(monkeypatch):
    policies = {"deny": denying("secret"), "gate": fixed("allow", "tool_result")}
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


@pytest.mark.parametrize("policies", [{}, {"gate": fixed("allow", "tool_result")}])
def test_a_message_written_before_a_question_was_read_is_not_its_answer(monkeypatch, policies):
    team = Team(monkeypatch, policies=policies, tools={"scout": sub_agent()})

    def child_asks():
        team.run(CHILD, call("sys_ask_parent", question="May I drop the table?"))

    team.run(ROOT, send("scout"), during(child_asks, send("scout", "Yes, also 2024.")), "Sent.")
    assert team.queued(CHILD) is None
    team.run(ROOT, send("scout", "No."), "Told.")
    team.run(CHILD, "Kept.")

    assert team.history[-1].output == "No."
    team.run(CHILD, "And 2024.")
    assert outcome() == ("completed", "Kept.\n\nAnd 2024.")


def test_a_result_whose_approval_was_interrupted_is_put_to_the_person_again(monkeypatch):
    gate = {"gate": fixed("ask", "tool_result")}
    team = Team(monkeypatch, policies=gate, tools={"scout": sub_agent()})
    team.run(ROOT, send("scout"))
    team.resolve(ROOT, "accept")
    team.run(ROOT, "Sent.")
    team.run(CHILD, "Report.")
    team.run(ROOT)

    team.act(ROOT, stopping.interrupt)
    team.post("Go on.")
    team.run(ROOT)
    team.resolve(ROOT, "accept")
    team.run(ROOT, "Thanks.")

    assert "Report." in team.read()[-1]


def test_a_child_that_timed_out_reads_failed_as_its_task_does(monkeypatch):
    team = delegating(monkeypatch, timeout=5)

    Dispatch.objects.update(deadline=timezone.now())
    recovery.time_out_tasks()

    child = team.at(CHILD)
    assert outcome() == (child.task_status, child.error["message"])
    assert (child.task_status, child.error["code"]) == ("failed", "task_timeout")


def test_a_turn_whose_ancestor_is_deleted_between_steps_ends_quietly(monkeypatch, caplog):
    team = delegating(monkeypatch, tools=LEAF)
    team.run(CHILD, send("leaf"), "Sent.")
    lease, open_calls = leases.claim(team.root_id, team.queued(GRANDCHILD).id, "runner")

    def delete_the_child():
        sessions.delete_all(team.at(ROOT).children.all())

    with pytest.raises(Aborted):
        turn.run(TurnContext(lease, Abort()), open_calls, delete_the_child)

    assert "Traceback" not in caplog.text

"""`outcome` says how a session's latest work ended, in the snapshot, the list and the stream."""

import threading

import pytest

from tests.support.agents import calls, function, send
from tests.support.api import message, ok
from tests.support.model import Reply, call
from tests.support.policies import denying, fixed

pytestmark = pytest.mark.both_modes


def ended(session, stream, status, outcome):
    """Wait until every place that shows the session says this."""
    stream.wait("session.status", status=status, outcome=outcome)
    snapshot = session.get()
    (row,) = [r for r in ok(session.api.get("/v1/sessions"))["data"] if r["id"] == session.id]
    assert (snapshot["status"], snapshot["outcome"]) == (status, outcome)
    assert (row["status"], row["outcome"]) == (status, outcome)
    return snapshot


def test_it_is_null_before_the_first_work_and_during_work(api, actor):
    may_answer = threading.Event()
    session = api.start(actor().says("One.", Reply("Two.", hold=may_answer)).file)
    assert session.get()["outcome"] is None

    with session.stream() as stream:
        session.send("Go.")
        ended(session, stream, "idle", "completed")
        session.send("Again.")
        assert session.get()["outcome"] is None
    may_answer.set()


@pytest.mark.parametrize("event", ["interrupt", "stop_session"])
def test_stopped_work_is_cancelled(api, actor, event):
    agent = actor().says(Reply("Late.", hold=threading.Event()))
    session = api.start(agent.file)
    with session.stream() as stream:
        session.send("Go.")
        agent.wait()
        session.event(event)
        ended(session, stream, "idle", "cancelled")


def test_a_declined_approval_and_a_denied_message_are_denied(api, actor):
    policies = {"ask": fixed("ask", "tool_call"), "deny": denying("secret")}
    agent = actor(tools={"add": function("add")}, policies=policies)
    agent.says(calls(call("add", {"a": 1, "b": 2})), "Fine.")
    session = api.start(agent.file)
    with session.stream() as stream:
        session.send("Go.")
        session.resolve(session.asked(), "decline")
        ended(session, stream, "idle", "denied")
    session.ask("Go on.")
    with session.stream() as stream:
        assert session.send("The secret.")["denied"]
        ended(session, stream, "idle", "denied")


def test_a_failure_stays_visible_after_a_denial_and_is_retried(api, actor):
    agent = actor(policies={"deny": denying("secret")})
    session = api.start(agent.says(Reply("Bad key.", status=401), "Done.").file)
    with session.stream() as stream:
        session.send("Go.")
        error = ended(session, stream, "failed", "failed")["last_task_error"]

        assert session.send("The secret.")["denied"]
        assert ended(session, stream, "failed", "failed")["last_task_error"] == error

        session.event("retry")
        assert ended(session, stream, "idle", "completed")["last_task_error"] is None
    assert session.post("/events", {"type": "retry"}).status_code == 409


def test_a_spent_budget_is_over_budget_until_it_is_raised(api, actor):
    agent = actor(tools={"add": function("add")}, limits={"max_tokens": 5})
    session = api.start(agent.says(calls(call("add", {"a": 1, "b": 2})), "Three.").file)
    with session.stream() as stream:
        session.send("Go.")
        ended(session, stream, "failed", "over_budget")
        assert session.post("/events", {"type": "retry"}).status_code == 409

        ok(session.patch(limits={"max_tokens": 500}))
        ended(session, stream, "idle", "completed")


def test_a_lead_is_not_idle_until_it_has_answered_its_childs_result(api, actor):
    may_report = threading.Event()
    scout = actor("scout").says(Reply("Report.", hold=may_report))
    lead = actor("lead", tools={"scout": scout}).says(calls(send("scout", "Go.")), "Sent.", "Done.")
    session = api.start(lead.file)
    with session.stream() as stream:
        session.send("Go.")
        stream.wait("session.status", status="waiting", outcome=None)
        may_report.set()
        ended(session, stream, "idle", "completed")

    assert len(stream.of("session.status", status="idle")) == 1
    assert session.texts("assistant")[-1] == "Done."


@pytest.mark.parametrize("mark", [{}, {"is_meta": True}, {"interrupted": True}])
def test_no_mark_gets_initial_items_past_a_request_policy(api, actor, mark):
    agent = actor(policies={"deny": denying("secret")}).says("Fine.")
    item = message("The secret.")
    item["data"] |= mark
    session = api.create(agent_id=api.start(agent.file).get()["agent_id"], initial_items=[item])

    session.ask("Go.")

    assert "The secret." not in agent.requests[0].user_texts

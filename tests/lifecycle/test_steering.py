"""A message with `steer` reaches the model inside the running turn. Any other waits."""

import threading

import pytest

from tests.support.agents import function
from tests.support.api import message, ok
from tests.support.model import Reply, call
from tests.support.policies import cel

pytestmark = pytest.mark.both_modes


def at_work(api, actor, first, **keys):
    """A session whose first model call is answered once the event is set."""
    first.hold = threading.Event()
    agent = actor(tools={"add": function("add")}, **keys).says(first).always("Done.")
    session = api.start(agent.file)
    session.send("Go.")
    agent.wait()
    return agent, session, first.hold


def responses(session):
    answers = [item for item in session.items("message") if item["role"] == "assistant"]
    return {item["response_id"] for item in answers}


def test_only_the_steering_message_is_read_at_the_next_step(api, actor):
    agent, session, hold = at_work(api, actor, Reply(calls=[call("add", {"a": 1, "b": 2})]))

    session.send("Afterwards, sum up.")
    session.send("Use metres.", steer=True)
    hold.set()
    session.settled()

    _, steered, following = agent.requests
    assert steered.user_texts == ["Go.", "Use metres."]
    assert steered.outputs == ["3"]
    assert following.user_texts == ["Go.", "Use metres.", "Afterwards, sum up."]


def test_steering_during_the_last_answer_gives_the_turn_another_step(api, actor):
    agent, session, hold = at_work(api, actor, Reply("In feet."))

    session.send("Use metres.", steer=True)
    hold.set()
    session.settled()

    assert agent.requests[1].user_texts[-1] == "Use metres."
    assert session.texts("assistant") == ["In feet.", "Done."]
    assert len(responses(session)) == 1


def test_a_steering_message_that_waited_for_approval_still_steers(api, actor):
    agent, session, hold = at_work(api, actor, Reply(calls=[call("add", {"a": 1, "b": 2})]))
    ok(session.post("/policies", cel('event.type == "request"', '{"result": "ASK"}')))

    body, at_once = message("Use metres.") | {"steer": True}, {"Prefer": "respond-async"}
    api.post(f"{session.path}/events", json=body, headers=at_once)
    session.resolve(session.asked())
    hold.set()
    session.settled()

    assert agent.requests[1].user_texts == ["Go.", "Use metres."]
    assert len(agent.requests) == 2


def test_steering_an_idle_session_starts_a_turn(api, actor):
    session = api.start(actor().says("Done.").file)

    session.send("Go.", steer=True)

    assert session.settled()["outcome"] == "completed"


@pytest.mark.parametrize("keep", [False, True])
def test_an_interrupt_answers_a_waiting_message_only_if_asked_to(api, actor, keep):
    agent, session, _ = at_work(api, actor, Reply("An essay."))
    session.send("No, a poem.")

    session.event("interrupt", **({"keep_messages": True} if keep else {}))

    assert session.settled()["outcome"] == ("completed" if keep else "cancelled")
    assert [request.user_texts[-1] for request in agent.requests[1:]] == ["No, a poem."] * keep

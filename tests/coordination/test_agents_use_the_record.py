"""The tools and the briefing through which our own agents use the record."""

import json
import threading

import pytest

from tests.support.agents import calls, send
from tests.support.coordination import Place
from tests.support.model import Reply, call
from tests.support.waiting import until

pytestmark = pytest.mark.both_modes


@pytest.fixture
def api(server):
    """Only the admin's agents may call a model on loopback."""
    with server.api() as client:
        yield client


def test_an_agent_is_given_the_facts_the_rules_and_the_tools(api, place, actor):
    place.do("facts", title="The gate sticks.")
    elsewhere = Place(api)
    elsewhere.do("facts", title="The well is dry.")
    rule = elsewhere.do("rules", title="Never push to main.")
    scout = actor("scout", coordination=True).says(
        calls(
            call("sys_todo", {"action": "next"}), call("sys_fact", {"action": "add", "title": "X"})
        ),
        lambda asked: calls(
            call(
                "sys_todo",
                {
                    "action": "report",
                    "id": json.loads(asked.outputs[0])["todo_id"],
                    "note": "Oiled",
                },
            )
        ),
    )
    lead = actor("lead", coordination=True, tools={"scout": scout}).says(
        calls(
            call("sys_environment", {"action": "switch", "environment": place.name}),
            call("sys_environment", {"action": "grant"}),
            call("sys_todo", {"action": "add", "title": "Oil the gate"}),
            call("sys_todo", {"action": "fly"}),
            call("sys_todo", {"action": "list"}),
            send("scout", "Take a to-do.", "north"),
        )
    )
    session = api.start(lead.file)

    session.ask("Begin.")
    api.delete(f"{place.path}/rules/{rule['id']}")

    before, after = (asked.instructions for asked in lead.requests[:2])
    assert "Never push to main." in before
    assert "The gate sticks." not in before
    for prompt in (after, scout.requests[0].instructions):
        assert "- Never push to main.\n\nFacts:\n- The gate sticks." in prompt
        assert "well" not in prompt
    assert session.outputs()[3].startswith("Error: action must be one of list, add")
    assert json.loads(session.outputs()[4])["data"][0]["title"] == "Oil the gate"
    assert "main agent" in scout.requests[1].outputs[1]
    assert place.list("todos")[0]["report"]["agent"] == "scout:north"
    assert any("Oiled" in text for text in lead.requests[-1].user_texts)
    (member,) = place.list("crew")
    assert (member["kind"], member["task"]) == ("scout", "Take a to-do.")
    assert (member["model"], member["running"]) == (scout.model_name, False)


def test_an_agent_without_the_key_gets_none_of_it_but_a_hold_stops_its_tools(
    api, place, actor, start
):
    place.do("facts", title="The gate sticks.")
    agent = actor(os_env={"type": "caller_process"})
    agent.says(calls(call("sys_os_write", {"path": "a.txt", "content": "a"})))
    session = api.start(agent.file)
    place.do("switch", session)
    place.do("claim", start(), reason="my turn")

    session.ask("Write.")

    assert "sys_todo" not in agent.requests[0].tools
    assert "gate" not in agent.requests[0].instructions
    assert "on hold" in session.outputs()[0]


def test_a_shared_session_reaches_only_its_own_environment(api, place, actor):
    private = Place(api)
    agent = actor(coordination=True).says(
        calls(
            call("sys_fact", {"action": "list", "environment": private.name}),
            call("sys_environment", {"action": "list"}),
            call("sys_environment", {"action": "show"}),
        )
    )
    session = api.start(agent.file)
    place.do("switch", session)
    assert api.put(f"{session.path}/permissions", json={"user_id": "guest", "level": 2}).is_success

    session.ask("Look around.")

    *others, own = session.outputs()
    assert ["shared session" in output for output in others] == [True, True]
    assert json.loads(own)["name"] == place.name


def test_a_failed_turn_leaves_the_agent_idle_with_its_error(api, place, actor):
    session = api.start(actor().says(Reply("out of credits", status=400)).file)
    place.do("switch", session)

    session.send("Go.")
    session.settled("failed")

    record = session.get("/presence")
    assert record["status"] == "idle"
    assert "out of credits" in record["failure"]
    session.ask("Again.")
    assert session.get("/presence")["failure"] is None


def test_an_agent_that_hangs_holds_up_no_other_environment(api, place, actor, start):
    released, elsewhere = threading.Event(), Place(api)
    slow = actor().says(lambda asked: released.wait(60) and "At last.")
    stuck, other = api.start(slow.file), start()
    place.do("switch", stuck)
    elsewhere.do("switch", other)
    place.do("nudges", title="Look up")
    until(lambda: slow.requests)

    elsewhere.do("nudges", title="Look down")

    other.settled()
    assert other.texts("user") == ["[System: nudge] Look down"]
    assert stuck.get()["status"] == "running"
    released.set()
    stuck.settled()

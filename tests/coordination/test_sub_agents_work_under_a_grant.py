"""Grants, to-dos, reports, questions and the tools through which our own agents use them."""

import json

import pytest

from tests.support.agents import calls, send
from tests.support.coordination import Place, refused
from tests.support.model import Reply, call
from tests.support.waiting import until

pytestmark = pytest.mark.both_modes


@pytest.fixture
def lead(place, start):
    session = start()
    place.do("switch", session)
    return session


@pytest.fixture
def runner(lead, start):
    return start(parent_session_id=lead.id, title="runner-1")


def nudges_in(session):
    return [text for text in session.texts("user") if text.startswith("[System: nudge]")]


def test_a_sub_agent_writes_only_once_the_environment_is_lent(api, place, lead, runner, start):
    assert "dispatcher has to grant" in refused(place.post("todos", runner, title="Mine"), 403)
    assert place.list("todos", session_id=runner.id) == []
    assert [record["id"] for record in place.list("agents")] == [lead.id]

    assert place.do("grant")["grants"] == [lead.id]

    todo = place.do("todos", runner, title="Mine")
    assert (todo["agent"], todo["session_id"]) == ("runner-1", runner.id)
    assert place.do("work", runner, title="Looking")["agent"] == "runner-1"
    record = place.list("agents")[1]
    assert (record["status"], record["dispatcher_id"]) == ("subagent", lead.id)
    assert record["heard_at"] >= todo["created_at"]
    place.todo(session=start(parent_session_id=runner.id))
    assert place.do("todos", lead, title="By name", agent="runner-2")["agent"] == "runner-2"
    for route in ("facts", "rules", "grant"):
        assert "main agent" in refused(place.post(route, runner, title="So"), 403)
    assert "main agent" in refused(place.post("claim", lead, agent="runner-1", reason="So"), 403)
    refused(Place(api).post("todos", runner, title="Elsewhere"), 403)
    refused(place.post("todos", start(parent_session_id=start().id), title="Other crew"), 403)
    assert place.do("facts", lead, title="So")["agent"] is None

    place.do("revoke", lead)
    refused(place.post("todos", runner, title="Mine"), 403)
    place.do("grant", lead)
    place.do("claim", start(), reason="my turn")
    assert "on hold" in refused(place.post("todos", runner, title="Mine"))


def test_an_assigned_to_do_is_for_its_assignee_who_reports_it(place, lead, runner):
    place.do("grant")
    todo, free = place.todo("Roof"), place.todo("Gate")

    assert place.do(f"{todo}/assign", lead, to="runner-1")["assignee"] == "runner-1"

    assert "assigned to runner-1" in refused(place.post(f"{todo}/start", lead))
    assert "assigned to runner-1" in refused(place.post(f"{todo}/assign", lead, agent="x", to="x"))
    assert place.do("todos:next", lead)["title"] == "Gate"
    assert "No to-do" in refused(place.post("todos:next", lead))
    assert place.do("work", runner, todo_id=place.get(todo)["id"])["title"] == "Roof"
    assert place.get(todo)["worker"] == runner.id
    assert "closes it" in refused(place.post(f"{free}/report", lead, note="Done"), 403)

    for _ in range(2):
        reported = place.do(f"{todo}/report", runner, note="built and green")

    assert (reported["status"], reported["worker"]) == ("open", None)
    report = reported["report"]
    assert (report["note"], report["agent"]) == ("built and green", "runner-1")
    assert (report["dispatcher_id"], report["at"] >= reported["created_at"]) == (lead.id, True)
    (nudge,) = nudges_in(lead)
    assert f"runner-1 reports to-do {reported['id']}" in nudge
    assert nudges_in(runner) == []
    refused(place.post(f"{todo}/close", runner), 403)
    assert place.do(f"{todo}/assign", lead)["assignee"] is None
    assert place.do(f"{todo}/close", lead)["status"] == "closed"
    assert "closed" in refused(place.post(f"{todo}/start", lead))
    assert [row["title"] for row in place.list("todos", status="open")] == ["Gate"]


def test_the_keeper_takes_a_reported_to_do_from_a_silent_assignee(place, lead, runner):
    place.do("grant")
    todo = place.todo()
    place.do(f"{todo}/assign", lead, to="runner-1")
    place.do(f"{todo}/report", runner, note="Done")

    place.patch(lapse_minutes=0)

    until(lambda: len(nudges_in(lead)) == 2)
    assert "runner-1 went silent" in nudges_in(lead)[1]
    lapsed = place.get(todo)
    assert (lapsed["assignee"], lapsed["lapsed"], lapsed["status"]) == (None, "runner-1", "open")


def test_a_nudge_wakes_its_session_and_is_no_chat(place, lead):
    sent = place.do("nudges", title="Look up", detail="The build is red.")

    lead.settled()
    nudge, answer = lead.items("message")
    assert (nudge["is_meta"], answer["role"]) == (True, "assistant")
    assert nudges_in(lead) == ["[System: nudge] Look up\nThe build is red."]
    assert (sent["session_id"], sent["title"]) == (lead.id, "Look up")
    place.do("stop_task", task_id="t1", description="the poll")
    assert "sys_cancel_task with task_id t1" in nudges_in(lead)[1]


def test_a_question_is_an_approval_whose_answer_reaches_the_agent(api, place, lead):
    asked = place.do("questions", lead, title="Which roof?", options=["Tin", "Slate"], subject="r")
    assert asked["id"] in refused(place.post("questions", lead, title="And now?", subject="r"))
    request = lead.asked()
    assert request["params"]["requestedSchema"]["properties"]["answer"]["enum"] == ["Tin", "Slate"]

    lead.resolve(request, content={"answer": "Slate"})

    assert nudges_in(lead) == ["[System: nudge] Your question was answered: Which roof?\nSlate"]
    assert "already closed" in refused(place.post(f"questions/{asked['id']}/answer", answer="Tin"))
    again = f"questions/{place.do('questions', lead, title='And now?', subject='r')['id']}"
    assert "reason" in refused(place.post(f"{again}/settle", lead, answer="Tin"), 400)
    refused(place.post(f"{again}/answer", lead, answer="Tin"), 403)
    settled = place.do(f"{again}/settle", lead, answer="Tin", reason="Slate is sold out")
    assert (settled["answer"], settled["reason"]) == ("Tin", "Slate is sold out")
    assert len(nudges_in(lead)) == 1
    place.do("questions", lead, title="Left open")
    place.do("stop")
    api.delete(place.path)
    assert lead.get()["pending_elicitations"] == []


def test_an_agent_is_given_the_facts_the_rules_and_the_tools(api, place, actor):
    place.do("facts", title="The gate sticks.")
    elsewhere = Place(api)
    elsewhere.do("facts", title="The well is dry.")
    elsewhere.do("rules", title="Never push to main.")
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
    assert (record["status"], "out of credits" in record["failure"]) == ("idle", True)
    session.ask("Again.")
    assert session.get("/presence")["failure"] is None

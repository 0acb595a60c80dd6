"""Grants, to-dos, reports, nudges and questions."""

import pytest

from tests.support.coordination import Place, refused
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
    assert report["dispatcher_id"] == lead.id
    assert report["at"] >= reported["created_at"]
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
    assert nudge["is_meta"] is True
    assert answer["role"] == "assistant"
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

"""A parent sends work and files to sub-agents, and hears back from each."""

import json
import threading

import pytest

from tests.support.agents import calls, function, send
from tests.support.model import Reply, call
from tests.support.policies import OWN
from tests.support.waiting import until

pytestmark = pytest.mark.both_modes


def test_a_result_wakes_the_parent_with_no_inbox_read(api, actor):
    scout = actor("scout").says("The bridge is out.")
    lead = actor("lead", tools={"scout": scout})
    lead.says(calls(send("scout", "Look north.", "north")), "Sent.", "Take the ferry.")
    session = api.start(lead.file)

    assert session.ask("Which way?") == "Take the ferry."

    (notice,) = session.notices()
    assert notice.startswith(
        "[System: sub-agent scout/north finished (completed) — 1 result waiting in inbox"
    )
    assert "The bridge is out." in notice
    assert [notice in asked.user_texts for asked in lead.requests] == [False, False, True]
    (child,) = session.children()
    receipt = json.loads(session.outputs()[0])
    assert (receipt["conversation_id"], receipt["status"]) == (child.id, "launching")
    assert "waiting in inbox" not in receipt["message"]


def test_a_child_has_its_own_model_and_key_and_none_of_the_transcript(api, actor):
    scout = actor("scout")
    lead = actor("lead", tools={"scout": scout}).says(calls(send("scout", "Look north.")))
    session = api.start(lead.file)

    session.ask("The password is heron.")

    (asked,) = scout.requests
    assert asked.user_texts == ["Look north."]
    assert "heron" not in json.dumps(asked.body)
    assert asked.instructions == "You are the scout."
    assert asked.headers["Authorization"] == f"Bearer key-of-{scout.model_name}"
    child, parent = session.children()[0].get(), session.get()
    assert child["runner_id"] == parent["runner_id"] is not None
    assert (child["title"], child["kind"]) == ("scout:scout-1", "sub_agent")
    assert (child["agent_id"], child["llm_model"]) == (parent["agent_id"], scout.model_name)


def test_two_sub_agents_sent_in_one_answer_both_report(api, actor):
    tools = {"north": actor("north").says("Snow."), "south": actor("south").says("Sand.")}
    lead = actor("lead", tools=tools).says(calls(send("north", "Go."), send("south", "Go.")))
    session = api.start(lead.file)

    session.ask("Explore.")

    heard = "\n".join(lead.requests[-1].user_texts)
    assert (heard.count("Snow."), heard.count("Sand.")) == (1, 1)


def test_a_child_gets_its_own_copy_of_a_file(api, actor):
    name, data = "日報: week 3.md", "# Résumé\nAll is well.\n".encode()
    reader = actor("reader")
    lead = actor("lead", tools={"reader": reader})
    session = api.start(lead.file)
    original = session.attach(name, data, "text/markdown").json()["id"]
    lead.says(calls(send("reader", {"input": "Read it.", "file_ids": [original]}, "część: 1")))

    session.ask("Have it read.")

    (child,) = session.children()
    listed = api.get("/v1/sessions", params={"kind": "sub_agent", "limit": 1000}).json()["data"]
    (row,) = [row for row in listed if row["id"] == child.id]
    assert (row["title"], row["parent_session_id"]) == ("reader:część: 1", session.id)
    (copy,) = child.get("/resources/files")["data"]
    assert copy["id"] != original
    assert copy["name"] == name
    assert child.items("message")[0]["content"][1] == {
        "type": "input_file",
        "file_id": copy["id"],
        "filename": name,
    }
    assert "# Résumé\nAll is well." in "".join(reader.requests[0].user_texts)
    assert api.get(f"{child.path}/resources/files/{original}").status_code == 404
    assert api.get(f"{session.path}/resources/files/{original}/content").content == data

    api.delete(f"{session.path}/resources/files/{original}").raise_for_status()
    assert api.get(f"{child.path}/resources/files/{copy['id']}/content").content == data


def test_a_sub_agent_and_a_background_call_share_the_inbox(api, actor):
    lead = actor("lead", tools={"scout": actor("scout").says("Clear."), "add": function("add")})
    background = call("sys_call_async", {"tool": "add", "args": '{"a": 2, "b": 3}'})
    session = api.start(lead.says(calls(send("scout", "Go.", "one"), background)).file)
    session.ask("Do both.")

    def both_read():
        lead.says(calls(call("sys_read_inbox")))
        session.ask("Read the inbox.")
        return "add returned: 5]" in "".join(session.outputs())

    until(both_read)
    entry = f"task {session.children()[0].id} completed — scout:one returned: Clear.]"
    assert "".join(session.outputs()).count(f"[System: sub-agent {entry}") == 1
    assert len(session.notices()) == 1


def test_a_cancelled_child_reports_what_it_had_said_in_this_task(api, actor):
    never = Reply("Too late.", hold=threading.Event())
    scout = actor("scout", tools={"add": function("add")}).says("An earlier result.", never)
    scout.says(Reply("A secret so far.", calls=[call("add", {"a": 1})]), never)
    redact = {"redact": {"handler": OWN + "redact_results"}}
    lead = actor("lead", tools={"scout": scout}, policies=redact)
    session = api.start(lead.says(calls(send("scout", "Look.", "north"))).file)
    session.ask("Go.")
    (child,) = session.children()

    for asked in (2, 4):
        lead.says(calls(send("scout", "Look again.", "north")))
        session.send("Again.")
        scout.wait(asked)
        child.event("interrupt")
        session.settled()
    lead.says(calls(call("sys_read_inbox")))
    session.ask("Read.")

    head = f"[System: sub-agent task {child.id} cancelled — scout:north"
    said = "output before cancellation: A *** so far."
    assert session.outputs()[-1].split("\n\n")[1:] == [f"{head}]", f"{head}; {said}]"]
    assert said in session.notices()[-1]

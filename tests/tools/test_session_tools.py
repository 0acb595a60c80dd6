"""The tools with which a model addresses, inspects and closes sessions."""

import json

import pytest

from tests.support.agents import calls, send
from tests.support.api import message
from tests.support.model import call


@pytest.fixture
def team(api, actor):
    """A session whose child `scout:t` has answered, and a way to call its tools."""
    lead = actor("lead", tools={"scout": actor("scout").says("abcdefgh")}, spawn=True)
    session = api.start(lead.says(calls(send("scout", "Go.", "t"))).file)
    session.ask("Go.")

    def use(name, **arguments):
        lead.says(calls(call(name, arguments)))
        session.ask("Next.")
        output = session.outputs()[-1]
        return output if output.startswith("Error: ") else json.loads(output)

    return session, session.children()[0], use


def test_a_bad_send_says_why_and_makes_no_child(api, team):
    session, child, use = team
    files = {"input": "Read.", "file_ids": ["gone"]}

    def error(**arguments):
        return use("sys_session_send", **arguments)

    assert error(agent="scout", args=" ").startswith(
        "Error: sys_session_send requires non-empty args string or args.input string"
    )
    assert error(agent="nope", args="Go.").startswith(
        "Error: sub-agent 'nope' not found in agent spec"
    )
    assert "not both" in error(agent="scout", session_id=child.id, args="Go.")
    assert error(agent="scout", args=files).startswith("Error: failed to copy files to child: 404")
    assert "'file_ids' applies only when" in error(agent="scout", title="t", args=files)
    assert error(session_id="none", args="Go.") == {
        "error": "session_not_found",
        "conversation_id": "none",
    }
    assert error(session_id=session.id, args="Go.")["error"] == "session_out_of_tree"
    assert len(session.children()) == 1


def test_a_closed_child_keeps_its_transcript_and_frees_its_title(team):
    session, child, use = team

    assert (
        use("sys_session_close", conversation_id=session.id)["error"] == "session_not_a_sub_agent"
    )
    assert use("sys_session_close", conversation_id=child.id) == {
        "closed": True,
        "conversation_id": child.id,
        "agent": "scout",
        "title": "t",
    }

    assert child.post("/events", message("Hello?")).status_code == 409
    assert child.get()["labels"] == {"omnigent.closed": "true"}
    assert child.texts("assistant") == ["abcdefgh"]
    assert use("sys_session_send", session_id=child.id, args="Go.")["error"] == "session_closed"
    assert (
        use("sys_session_send", agent="scout", title="t", args="Go.")["conversation_id"] != child.id
    )


def test_listing_reading_and_renaming(server, team):
    session, child, use = team
    demo = next(
        a["id"] for a in session.api.get("/v1/agents").json()["data"] if a["name"] == "demo"
    )
    strangers = server.api(user="stranger@example.com").create(agent_id=demo)

    listed = use("sys_session_list")
    assert listed["sub_agents"] == [{"agent": "scout", "title": "t", "conversation_id": child.id}]
    assert listed["sessions"][0]["session_id"] == session.id
    history = use(
        "sys_session_get_history", conversation_id=child.id, tail_items=1, content_offset_chars=5
    )
    assert history["items"] == [{"type": "message", "role": "assistant", "text": "fgh"}]
    assert (
        use("sys_session_get_history", conversation_id=strangers.id)["error"] == "session_not_found"
    )
    assert use("sys_session_get_info", session_id=child.id)["parent_session_id"] == session.id
    assert use("sys_session_rename", title="Survey")["renamed"] is True
    assert session.get()["title"] == "Survey"
    assert use("sys_cancel_task", task_id=child.id)["status"] == "completed"


def test_a_child_that_runs_another_agent_reports_like_any_other(api, actor, team):
    session, _, use = team
    other = api.start(actor("other").says("From afar.").file).get()["agent_id"]

    assert use("sys_session_create", agent_id="none")["error"] == "agent_not_found"
    made = use("sys_session_create", agent_id=other, title="afar")
    use("sys_session_send", session_id=made["conversation_id"], args="Hello.")

    assert made["agent_name"] == "other"
    assert made["title"] == "afar"
    assert "From afar." in session.notices()[-1]


def test_a_child_with_no_model_takes_its_parents_current_one_and_a_send_may_name_another(
    api, actor
):
    lead, current, named = actor("lead"), actor("current"), actor("named")
    lead.keys["tools"] = {"scout": actor("scout", {"model": None})}
    current.says(
        calls(send("scout", "One."), send("scout", {"input": "Two.", "model": named.model_name}))
    )
    session = api.start(lead.file)
    session.patch(model_override=current.model_name)
    session.ask("Go.")

    assert ["One."] in [asked.user_texts for asked in current.requests]
    assert [asked.user_texts for asked in named.requests] == [["Two."]]

"""People can read the requests that a program has sent through the gateway."""

import json

import pytest

from tests.support.agents import calls
from tests.support.model import Reply
from tests.support.policies import OWN


def recorded(session):
    listed = session.get("/model_requests", order="asc")["data"]
    return [session.get(f"/model_requests/{each['id']}") for each in listed]


@pytest.mark.parametrize(("kind", "history"), [("claude-sdk", "messages"), ("codex", "input")])
def test_its_requests_and_the_providers_error_are_recorded(api, program, kind, history):
    agent = program(kind)
    agent.says(calls(agent.shell("echo hello")), Reply("The key has expired.", status=401))
    session = api.start(agent.file)
    session.send("Go.")
    session.settled("failed")

    first, second = [each for each in recorded(session) if "Go." in json.dumps(each["body"])][-2:]

    assert [first["body"][history], second["body"][history]] == [
        asked.body[history] for asked in agent.requests[:2]
    ]
    assert (first["status"], second["status"]) == ("completed", "failed")
    assert second["error"]["message"] == "The key has expired."
    assert "key-of-" not in json.dumps([first, second])
    assert "echo hello" in api.get(f"/sessions/{session.id}/requests/{second['id']}").text


def test_what_a_policy_removes_from_an_answer_cannot_be_read_there(api, program):
    agent = program("codex", policies={"redact": {"type": "function", "handler": f"{OWN}redact"}})
    agent.says(Reply("It is pin-secret.", [agent.shell("true")]), "Done.")
    session = api.start(agent.file)

    assert session.ask("Go.") == "Done."

    assert "pin-secret" not in json.dumps([session.items(), recorded(session)])

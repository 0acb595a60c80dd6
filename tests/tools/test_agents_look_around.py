"""An agent finds earlier conversations, other agents and models, within what its user may see."""

import json
import re
import secrets

import pytest

from tests.support.agents import calls
from tests.support.model import call


def test_the_smallest_agent_is_offered_none_of_it(api, actor):
    agent = actor()

    api.start(agent.file).ask("Hello.")

    assert not re.search(
        "search_|sys_agent_|_models|skill|timer", " ".join(agent.requests[0].tools)
    )


@pytest.mark.both_modes
def test_a_search_finds_words_in_the_users_other_sessions(server, api, actor):
    word = secrets.token_hex(6)
    earlier = api.start(actor().file)
    earlier.ask(f"{'Blah. ' * 500}The Heron is {word}, 100% so.")
    with server.api("stranger@example.com") as stranger:
        script = {"name": "echo", "prompt": "Echo.", "executor": {"harness": "scripted"}}
        stranger.start(script).ask(f"My heron is {word}.")
    agent = actor(tools={"builtins": ["search_conversations"]})
    queries = (f"{word} heron", f"{word} 1%0")
    agent.says(calls(*(call("search_conversations", {"query": query}) for query in queries)))

    api.start(agent.file).ask(f"What was the heron {word}?")

    found, wildcard = (json.loads(output)["results"] for output in agent.requests[1].outputs)
    assert [(each["conversation_id"], each["role"]) for each in found] == [(earlier.id, "user")]
    assert f"The Heron is {word}" in found[0]["text"]
    assert len(found[0]["text"]) < 500
    assert wildcard == []


def test_a_spawning_agent_lists_agents_and_models_without_keys(api, actor):
    other, scout = api.start(actor("other").file), actor("scout")
    lead = actor("lead", spawn=True, tools={"scout": scout}).says(
        calls(
            call("sys_agent_list", {"limit": 2}),
            call("sys_agent_get", {"session_id": other.id}),
            call("sys_agent_get", {"session_id": "nope"}),
            call("sys_list_models"),
        )
    )

    api.start(lead.file).ask("Who is there?")

    outputs = lead.requests[1].outputs
    listed, got, unknown, models = map(json.loads, outputs)
    assert [agent["name"] for agent in listed["agents"]] == ["lead", "other"]
    assert got["agent_id"] == other.get()["agent_id"]
    assert got["description"] == "The other."
    assert unknown["error"] == "session_not_found"
    assert models["scout"] == {"harness": "openai-agents", "models": [scout.model_name]}
    assert "key-of" not in "".join(outputs)


def test_an_agent_without_policies_can_ask_for_the_policy_tools(api, actor):
    agent = actor(tools={"builtins": ["sys_add_policy"]})
    api.start(agent.file).ask("Hi.")
    assert {"sys_add_policy", "sys_policy_registry"} <= set(agent.requests[0].tools)

"""Variables and dependencies reach Python tools through a context that the model does not see."""

import json

import pytest

from tests.support.agents import calls, function, task
from tests.support.model import call

TOOLS = {"remember": function("remember"), "recall": function("recall")}


def remember(key, value):
    return call("remember", {"key": key, "value": value})


def test_variables_come_from_the_agent_and_the_session_and_parallel_writes_all_last(api, actor):
    agent = actor(tools=TOOLS, variables={"tone": "dry", "lang": "en"})
    agent.says(calls(remember("a", "1"), remember("b", "2")), calls(call("recall")))
    session = api.start(agent.file, variables={"lang": "fr"})
    session.ask("Go.")

    expected = {"tone": "dry", "lang": "fr", "a": "1", "b": "2"}
    assert json.loads(session.outputs()[-1]) == session.get()["variables"] == expected
    schemas = {tool["name"]: tool["parameters"] for tool in agent.requests[0].body["tools"]}
    assert list(schemas["remember"]["properties"]) == ["key", "value"]


def test_a_child_has_a_copy_that_reaches_neither_parent_nor_sibling(api, actor):
    clerk = actor("clerk", call="task", tools=TOOLS)
    clerk.says(calls(remember("tone", "loud")), "Done.", calls(call("recall")))
    lead = actor("lead", tools={"clerk": clerk}, variables={"tone": "dry"})
    session = api.start(
        lead.says(calls(task("clerk", "Write.")), calls(task("clerk", "Read."))).file
    )
    session.ask("Go.")

    assert [child.outputs() for child in session.children()] == [
        ['{"tone": "loud"}'],
        ['{"tone": "dry"}'],
    ]
    assert session.get()["variables"] == {"tone": "dry"}


def test_a_childs_tool_uses_a_dependency_that_the_operator_names(api, actor):
    clerk = actor("clerk", call="task", tools={"depend": function("depend")})
    clerk.says(calls(call("depend", {"name": "digits"})))
    api.start(actor("lead", tools={"clerk": clerk}).says(calls(task("clerk", "Go."))).file).ask(
        "Go."
    )

    assert clerk.requests[1].outputs == ["0123456789"]


def test_each_task_on_a_persistent_history_reads_the_parents_current_variables(api, actor):
    clerk = actor("clerk", call="task", history="persistent", tools=TOOLS)
    clerk.says(calls(remember("own", "kept")), "Done.", calls(call("recall")))
    lead = actor("lead", tools={"clerk": clerk, **TOOLS}, variables={"tone": "dry"})
    lead.says(calls(task("clerk", "A")), calls(remember("tone", "warm")), calls(task("clerk", "B")))
    api.start(lead.file).ask("Go.")

    assert json.loads(clerk.requests[-1].outputs[-1]) == {"tone": "warm", "own": "kept"}


BUNDLED = """
from omnigent_client import Context, tool

@tool
def greet(word: str, context: Context):
    context.variables["name"] = context.ask("Name?")
    return f"{word}\\n{context.variables['title']} {context.ask('Surname?')}"
"""


@pytest.mark.parametrize("responder", [None, "builtins.str.upper"])
def test_a_bundles_tool_has_variables_and_asks_questions(api, actor, responder):
    agent = actor().says(calls(call("greet", {"word": "Hello"})))
    config = {"spec_version": 1, "name": "a", "executor": agent.executor, "responder": responder}
    files = {"config.yaml": config, "tools/python/greet.py": BUNDLED}
    session = api.start(files, variables={"title": "Dr"})
    session.send("Go.")
    for _ in range(0 if responder else 2):
        request = session.asked()
        session.resolve(request, content={"answer": request["params"]["message"].upper()})

    assert session.settled()["variables"] == {"title": "Dr", "name": "NAME?"}
    assert session.outputs() == ["Hello\nDr SURNAME?"]
    (offered,) = [tool for tool in agent.requests[0].body["tools"] if tool["name"] == "greet"]
    assert list(offered["parameters"]["properties"]) == ["word"]


HALF = "x" * 600_000  # Two of these pass the limit.
ROOMY = {"context_window": 10_000_000}


def test_variables_stop_growing_at_their_limit(api, actor):
    agent = actor(executor=ROOMY, tools=TOOLS).says(calls(remember("b", HALF)))
    session = api.start(agent.file, variables={"a": HALF})
    child = {"agent_id": session.get()["agent_id"], "parent_session_id": session.id}

    session.ask("Go.")
    refused = api.post("/v1/sessions", json=child | {"variables": {"b": HALF}})

    cause = "variables: a session's may have 1,000,000 characters together, as JSON."
    assert (session.outputs(), list(session.get()["variables"])) == ([f"Error: {cause}"], ["a"])
    assert (refused.status_code, refused.json()["error"]["message"]) == (400, cause)
    assert session.children() == []


def test_a_persistent_child_with_no_room_for_both_gets_its_parents_variables(api, actor):
    clerk = actor("clerk", ROOMY, call="task", history="persistent", tools=TOOLS)
    clerk.says(calls(remember("own", HALF)))
    lead = actor("lead", ROOMY, tools={"clerk": clerk, **TOOLS})
    lead.says(calls(task("clerk", "A")), calls(remember("given", HALF)), calls(task("clerk", "B")))
    session = api.start(lead.file)

    session.ask("Go.")

    assert [list(child.get()["variables"]) for child in session.children()] == [["given"]]

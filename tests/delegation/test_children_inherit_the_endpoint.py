"""A child that inherits a model calls it where, and with the key that, its parent does."""

import pytest

from sessions_app.agents.load import load
from sessions_app.agents.spec import Executor
from tests.support.agents import calls, task
from tests.support.model import call
from tests.support.stepping import files

LOCAL = {
    "harness": "openai-agents",
    "model": "qwen3",
    "auth": {"api_key": "local-key", "base_url": "http://127.0.0.1:11434/v1"},
}


def sub_agent(**keys):
    return {"type": "agent", "description": "Works.", "prompt": "Work.", "call": "task", **keys}


@pytest.mark.parametrize(
    "executor", [None, {"harness": "open-responses", "reasoning_effort": "low"}]
)
def test_a_child_a_grandchild_and_a_subtask_use_the_roots_endpoint(api, actor, executor):
    grandchild = sub_agent(subtasks={"executor": {"reasoning_effort": "high"}})
    child = sub_agent(
        tools={"grandchild": grandchild}, **({"executor": executor} if executor else {})
    )
    settings = {"use_responses": False, "price": {"input": 1, "output": 1}}
    lead = actor(executor=settings, tools={"child": child}, limits={"max_cost_usd": 1})
    lead.says(calls(task("child", "Go.")), calls(task("grandchild", "Go.")))
    lead.says(calls(call("run_subtask", {"task": "Go."})), "4", "3", "2", "1")

    assert api.start(lead.file).ask("Go.") == "1"

    assert {asked.wire for asked in lead.requests} == {"chat"}
    assert {asked.headers["Authorization"] for asked in lead.requests} == {
        f"Bearer key-of-{lead.model_name}"
    }


@pytest.mark.parametrize(
    "own",
    [{"model": "gpt-5.4"}, {"api_key": "mine"}, {"provider": "lab"}, {"harness": "anthropic"}],
)
def test_no_key_goes_to_a_child_with_its_own_model_auth_or_api(own):
    parent = Executor(
        harness="openai-agents", model="m", api_key="key", base_url="https://a.example"
    )
    child = Executor(**{"harness": "openai-agents"} | own)
    assert child.with_endpoint_of(parent) == child


@pytest.mark.parametrize(
    ("executor", "warnings"),
    [({"model": "qwen3:4b"}, 1), (LOCAL, 0), ({"harness": "scripted"}, 0), ({}, 0)],
)
def test_a_named_model_with_no_auth_below_a_base_url_gets_a_warning(executor, warnings):
    child = sub_agent(tools={"grandchild": sub_agent(executor=executor)})

    found = load(files(executor=LOCAL, tools={"child": child})).warnings

    assert ["default provider" in warning for warning in found] == [True] * warnings


@pytest.mark.parametrize(("provider", "warnings"), [("ollama", 1), ("OpenAI", 0)])
def test_so_does_one_below_a_provider_that_is_not_the_default(provider, warnings):
    parent = LOCAL | {"auth": {"type": "provider", "name": provider}}
    child = sub_agent(executor={"model": "qwen3:4b"})

    found = load(files(executor=parent, tools={"child": child})).warnings

    assert ["default provider" in warning for warning in found] == [True] * warnings

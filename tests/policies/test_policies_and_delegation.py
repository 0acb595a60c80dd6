"""Policies hold across every form of delegation, and for tools that the client runs."""

import json

import pytest

from tests.support.agents import calls, function, send, task
from tests.support.api import message, ok
from tests.support.model import call
from tests.support.policies import OWN, declared, fixed

ADDS, ADD = {"add": function("add")}, call("add", {"a": 1})
REDACT = {"redact": {"handler": OWN + "redact_results"}}


def test_a_blocking_tasks_result_passes_the_parents_policies(api, actor):
    scout = actor("scout", call=["task"]).says("A secret.")
    lead = actor("lead", tools={"scout": scout}, policies=REDACT)
    api.start(lead.says(calls(call("task_scout", {"objective": "Look."}))).file).ask("Go")
    assert lead.requests[1].outputs == ["A ***."]


def test_a_blocked_parent_learns_that_its_childs_call_was_declined(api, actor):
    gate = {"gate": fixed("ask", "tool_call")}
    scout = actor("scout", call=["task"], tools={"add": function("add")}, policies=gate)
    scout.says(calls(call("add", {"a": 1})))
    lead = actor("lead", tools={"scout": scout})
    session = api.start(lead.says(calls(call("task_scout", {"objective": "Look."}))).file)
    session.send("Go")
    session.resolve(session.asked(), "decline")
    session.settled()
    assert "The user declined: gate: Sure?" in lead.requests[1].outputs[0]


@pytest.mark.parametrize("form", ["task", "background"])
def test_a_parent_learns_of_an_approval_that_its_child_went_on_without(api, actor, form):
    gate = {"gate": fixed("ask", "tool_call")}
    scout = actor("scout", call=form, delivery="inbox", tools=ADDS, policies=gate)
    scout.says(calls(ADD), "All done.")
    tool = "task_scout" if form == "task" else "background_task_scout"
    lead = actor("lead", tools={"scout": scout}).says(calls(call(tool, {"objective": "Look."})))
    session = api.start(lead.file)
    session.send("Go")
    session.resolve(session.asked(), "cancel")
    session.settled()
    assert "Approvals that it asked the user for: 1 cancelled." in lead.requests[-1].pieces[-1].text


@pytest.mark.parametrize("start", [task("scout", "Add."), call("run_subtask", {"task": "Add."})])
def test_a_standing_approval_does_not_pass_to_a_child(api, actor, start):
    gate = fixed("ask", "tool_call", tools=["add"], labels={"ok": "yes"}, condition={"ok": "no"})
    scout = actor("scout", call="task", tools=ADDS).says(calls(ADD))
    lead = actor(
        "lead",
        tools={"scout": scout, **ADDS},
        subtasks={"executor": scout.executor},
        labels={"ok": "no"},
        policies={"gate": gate},
    )
    session = api.start(lead.says(calls(ADD), calls(ADD), calls(start)).file)
    session.send("Go")
    session.resolve(session.asked())

    request = session.asked()
    assert session.outputs() == ["2", "2"]
    assert request["params"]["target_session_id"] == session.children()[0].id
    session.resolve(request)
    session.settled()


def test_a_denied_child_with_an_output_schema_has_failed(api, actor):
    gate = {"gate": fixed("deny", "llm_request")}
    scout = actor("scout", call="task", output_schema={"type": "object"}, policies=gate)
    session = api.start(
        actor("lead", tools={"scout": scout}).says(calls(task("scout", "Go."))).file
    )
    session.ask("Go")
    assert session.outputs() == ["Sub-task 'scout' failed: [Denied by policy: Sure?]"]


@pytest.mark.both_modes
def test_one_approval_of_a_threshold_lets_all_go_on_that_wait_for_it_alone(api, actor):
    price = {"price": {"input": 0, "output": 200_000}}  # A dollar an answer.
    scout = actor("scout", price, call="task", tools={**ADDS, "shout": function("shout")})
    scout.always(
        lambda asked: "Done." if asked.outputs else calls(ADD, call("shout", {"text": "a"}))
    )
    policies = {
        "budget": declared("cost.cost_budget", ask_thresholds_usd=[1.5]),
        "gate": fixed("ask", "tool_call", tools=["shout"]),
    }
    lead = actor("lead", price, tools={"scout": scout}, policies=policies)
    session = api.start(lead.says(calls(*(task("scout", name) for name in "ABC"))).file)
    session.send("Go")

    asked = session.wait(lambda now: len(now["pending_elicitations"]) == 6)["pending_elicitations"]
    session.resolve(next(each for each in asked if each["params"]["tool_name"] == "add"))

    left = session.get()["pending_elicitations"]
    assert [each["params"]["tool_name"] for each in left] == ["shout"] * 3
    for request in left:
        session.resolve(request)
    session.settled()
    assert session.outputs() == ["Done."] * 3


def test_a_subtask_is_under_its_agents_policies(api, actor):
    gate = {"gate": fixed("deny", "tool_call", tools=["add"])}
    agent = actor(subtasks={}, tools={"add": function("add")}, policies=gate)
    agent.says(calls(call("run_subtask", {"task": "Add."})), calls(call("add", {"a": 1})))
    api.start(agent.file).ask("Go")
    assert agent.requests[2].outputs == ['{"error": "Denied by policy: Sure?"}']


def test_a_childs_question_passes_the_parents_policies(api, actor):
    scout = actor("scout").says(calls(call("sys_ask_parent", {"question": "Which secret?"})))
    lead = actor("lead", tools={"scout": scout}, policies=REDACT)
    lead.says(calls(send("scout", "Look.", "one")), "Sent.", calls(send("scout", "Blue.", "one")))
    session = api.start(lead.file)
    session.ask("Go")
    assert "Which ***?" in lead.requests[2].user_texts[-1]
    assert "secret" not in json.dumps(session.items())
    assert scout.requests[1].outputs == ["Blue."]


def test_a_sends_cost_budget_asks_once_at_its_threshold(api, actor):
    price = {"price": {"input": 0, "output": 200_000}}  # A dollar an answer.
    scout = actor("scout", price, tools={"add": function("add")})
    scout.says(*[calls(call("add", {"a": 1}))] * 3, "Added.")
    args = {"input": "Add.", "cost_budget": {"ask_thresholds_usd": [1.5]}}
    session = api.start(actor("lead", tools={"scout": scout}).says(calls(send("scout", args))).file)
    session.send("Go")
    request = session.asked()
    assert "spent $2.00, past the $1.50 threshold" in request["params"]["message"]
    session.resolve(request)
    session.settled()
    assert "Added." in session.notices()[0]


def test_a_client_sees_a_call_only_once_approved_and_its_output_is_screened(api, actor):
    tools = {"lookup": {"runtime": "client", "parameters": {"type": "object"}}}
    agent = actor(tools=tools, policies={"gate": fixed("ask", "tool_call"), **REDACT})
    session = api.start(agent.says(calls(call("lookup", call_id="c1"))).file)
    session.send("Go")
    request = session.asked()
    session.event("function_call_output", call_id="c1", output="Too early.")
    assert session.items("function_call")[0]["status"] != "action_required"
    session.resolve(request)
    session.wait(lambda now: now["items"][-1]["status"] == "action_required")
    session.event("function_call_output", call_id="c1", output="A secret.")
    session.settled()
    assert agent.requests[1].outputs == ["A ***."]


def test_a_message_that_waits_for_approval_keeps_its_files_and_may_expire(api, actor):
    def post(session, *blocks):
        headers = {"Prefer": "respond-async"}
        return ok(api.post(f"{session.path}/events", json=message("See", *blocks), headers=headers))

    agent = actor(policies={"gate": fixed("ask", "request")})
    session = api.start(agent.file)
    file = ok(session.attach("notes.txt", b"heron"))
    session.resolve(post(session, {"type": "input_file", "file_id": file["id"]}))
    session.settled()
    assert "heron" in json.dumps(agent.requests[0].body)

    session = api.start(actor(policies={"gate": fixed("ask", "request")}, ask_timeout=0.2).file)
    assert post(session)["pending"]
    session.settled()
    assert session.texts("assistant") == [
        "[Denied by policy: gate: Sure? (nobody approved in time)]"
    ]

"""Policies hold across every form of delegation, and for tools that the client runs."""

import json

from tests.support.agents import calls, function, send
from tests.support.api import message, ok
from tests.support.model import call
from tests.support.policies import OWN, fixed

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

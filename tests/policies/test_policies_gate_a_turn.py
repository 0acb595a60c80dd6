"""Policies deny and rewrite at every phase, in parents and in children."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.agents import calls, function, send
from tests.support.api import ok
from tests.support.model import Reply, call
from tests.support.policies import OWN, cel, declared, fixed, posted

ADD = {"add": function("add")}
DENIED = "[Denied by policy: Sure?]"
REDACT = {"redact": {"handler": OWN + "redact"}}
SENTINEL = {"block": {"handler": "omnigent._e2e_policy_callables.block_on_sentinel"}}


def test_a_denied_message_is_not_stored_and_is_answered_on_the_stream(api, actor):
    agent = actor(policies=SENTINEL).says("Hello.")
    session = api.start(agent.file)
    reason = "contains reserved token 'BLOCK_THIS_TOKEN'"

    with session.stream() as stream:
        answer = session.send("BLOCK_THIS_TOKEN")
        stream.wait("session.status", status="idle")

    assert answer == {"queued": False, "denied": True, "reason": reason}
    assert [stream.text] == session.texts("assistant") == [f"[Denied by policy: {reason}]"]
    assert stream.types[-3:] == [
        "response.output_item.done",
        "response.completed",
        "session.status",
    ]
    assert session.texts("user") == []
    assert session.get()["title"] is None
    assert session.ask("Hi") == "Hello."
    assert "BLOCK_THIS_TOKEN" not in json.dumps([asked.body for asked in agent.requests])


def test_a_message_denied_mid_turn_does_not_end_that_turn(api, actor):
    go = threading.Event()
    agent = actor(policies=SENTINEL).says(Reply("Done.", hold=go))
    session = api.start(agent.file)
    with session.stream() as stream:
        session.send("Work")
        agent.wait()
        assert session.send("BLOCK_THIS_TOKEN")["denied"]
        assert session.get()["status"] == "running"
        go.set()
        stream.wait("session.status", status="idle")
    assert stream.text == "Done."
    assert len(stream.of("response.completed")) == 1


def test_an_attachments_text_is_screened(api, actor):
    session = api.start(actor(policies={"pii": declared("safety.deny_pii_in_llm_request")}).file)
    file = ok(session.attach("staff.csv", b"\xef\xbb\xbf123-45-6789\r\n"))
    answer = session.send("See", {"type": "input_file", "file_id": file["id"]})
    assert answer["reason"] == "PII detected (ssn)"


def test_a_denied_call_does_not_run_and_the_turn_goes_on(api, actor, tmp_path):
    gate = fixed("deny", "tool_call", tools=["tally"])
    agent = actor(tools={"tally": function("tally"), **ADD}, policies={"gate": gate})
    agent.says(calls(call("tally", {"path": str(tmp_path / "ran")}), call("add", {"a": 1})), "Ok.")

    assert api.start(agent.file).ask("Go") == "Ok."
    assert agent.requests[1].outputs == ['{"error": "Denied by policy: Sure?"}', "2"]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("tool", ["add", "sys_session_rename", "no_such_tool"])
def test_a_denied_result_is_suppressed(api, actor, tool):
    agent = actor(tools=ADD, policies={"gate": fixed("deny", "tool_result", tools=[tool])})
    agent.says(calls(call(tool, {"a": 1} if tool == "add" else {"title": "New"})))
    session = api.start(agent.file)
    session.ask("Go")
    assert (
        agent.requests[1].outputs == session.outputs() == ["[Result suppressed by policy: Sure?]"]
    )


@pytest.mark.parametrize(
    ("phase", "asked"), [("llm_request", 0), ("llm_response", 1), ("response", 1)]
)
def test_a_denied_answer_is_neither_streamed_nor_stored(api, actor, phase, asked):
    agent = actor(policies={"gate": fixed("deny", phase)}).says(Reply("heron", reasoning="heron"))
    session = api.start(agent.file)
    with session.stream() as stream:
        assert session.ask("Go") == DENIED
        stream.wait("response.completed")
    assert stream.text == DENIED
    assert len(agent.requests) == asked
    assert "heron" not in json.dumps([stream.events, session.items()])
    assert len(session.get()["usage_by_model"]) == asked


def test_a_refused_answers_calls_do_not_run(api, actor):
    agent = actor(tools=ADD, policies={"gate": fixed("deny", "llm_response")})
    session = api.start(agent.says(calls(call("add", {"a": 1}))).file)
    assert session.ask("Go") == DENIED
    assert session.items("function_call") == []


def test_replaced_data_is_what_is_used(api, actor):
    agent = actor(tools={"shout": function("shout"), "recall": function("recall")}, policies=REDACT)
    agent.keys["variables"] = {"kept": "secret"}
    agent.says(calls(call("shout", {"text": "secret"}), call("recall")), "No secret here.")

    assert api.start(agent.file).ask("A secret!") == "No *** here."
    assert agent.requests[1].user_texts == ["A ***!"]
    assert agent.requests[1].outputs == ['{"loud": "***"}', '{"kept": "***"}']


def test_a_label_switches_a_conditional_policy_on(api, actor):
    policies = {
        "taint": {"handler": "omnigent._e2e_policy_callables.taint_on_banana"},
        "gate": fixed("deny", "tool_call", condition={"tainted": "1"}),
    }
    agent = actor(tools=ADD, policies=policies)
    session = api.start(agent.says(*[calls(call("add", {"a": 1})), "Ok."] * 2).file)
    session.ask("Plain")
    session.ask("BANANA_TRIGGER")
    assert session.outputs() == ["2", '{"error": "Denied by policy: Sure?"}']
    assert session.get()["labels"] == {"tainted": "1"}


@pytest.mark.both_modes
def test_a_cap_holds_against_parallel_calls_and_parallel_clients(api, actor):
    cap = {"cap": declared("safety.max_tool_calls_per_session", limit=8)}
    agent = actor(tools=ADD, policies=cap)
    session = api.start(agent.says(calls(*[call("add", {"a": a}) for a in range(10)])).file)
    session.ask("Go")
    assert agent.requests[1].outputs[:8] == [str(a + 1) for a in range(8)]
    assert all("Exceeded 8 tool calls" in output for output in agent.requests[1].outputs[8:])

    other, event = api.start(agent.file), {"type": "PHASE_TOOL_CALL", "data": {"name": "add"}}
    with ThreadPoolExecutor(12) as pool:
        answers = pool.map(lambda _: other.post("/policies/evaluate", {"event": event}), range(24))
    assert [ok(answer)["result"] for answer in answers].count("POLICY_ACTION_ALLOW") == 8


def test_a_policy_that_is_added_mid_turn_holds_from_the_next_step(api, actor):
    go = threading.Event()
    agent = actor(tools=ADD).says(Reply(calls=[call("add", {"a": 1})], hold=go))
    session = api.start(agent.file)
    session.send("Go")
    agent.wait()
    ok(session.post("/policies", posted("safety.max_tool_calls_per_session", limit=0)))
    go.set()
    session.settled()
    assert "Exceeded 0 tool calls" in session.outputs()[0]


def test_a_background_call_passes_the_policies(api, actor):
    agent = actor(tools=ADD, policies={"gate": fixed("deny", "tool_result", tools=["add"])})
    session = api.start(agent.file)
    agent.says(calls(call("sys_call_async", {"tool": "add", "args": '{"a": 41}'})))
    agent.always(
        lambda asked: "Ok." if "Sure?" in asked.outputs[-1] else calls(call("sys_read_inbox"))
    )
    session.ask("Go")
    assert session.outputs()[-1].endswith("add error: [Result suppressed by policy: Sure?]]")


@pytest.mark.both_modes
@pytest.mark.parametrize(
    ("policy", "arrives"),
    [
        (fixed("deny", "tool_result", tools=["no_such_tool"]), "The secret is out."),
        ({"handler": OWN + "redact_results"}, "The *** is out."),
        (fixed("deny", "tool_result", tools=["sys_session_send"]), "[Result suppressed by policy"),
    ],
)
def test_a_childs_result_passes_its_parents_policies(api, actor, policy, arrives):
    scout = actor("scout").says("The secret is out.")
    lead = actor("lead", tools={"scout": scout}, policies={"gate": policy})
    lead.says(calls(send("scout", "Look.")), "Sent.", calls(call("sys_read_inbox")), "Heard.")
    session = api.start(lead.file)

    assert session.ask("Go") == "Heard."

    (notice,) = session.notices()
    assert arrives in notice
    assert arrives in session.outputs()[-1]
    assert [notice in asked.user_texts for asked in lead.requests] == [False, False, True, True]
    assert ("secret" in json.dumps(session.items())) == ("secret" in arrives)


def test_the_roots_policies_hold_in_its_children(api, actor):
    scout = actor("scout", tools={**ADD, "shout": function("shout")})
    scout.says(calls(call("add", {"a": 1}), call("shout", {"text": "a"})))
    gate = fixed("deny", "tool_call", tools=["add"])
    lead = actor("lead", tools={"scout": scout}, policies={"gate": gate})
    session = api.start(lead.says(calls(send("scout", "Look."))).file)
    ok(session.post("/policies", cel('event.type == "tool_call" && event.target == "shout"')))

    session.ask("Go")

    assert [json.loads(output)["error"] for output in scout.requests[1].outputs] == [
        "Denied by policy: Sure?",
        "Denied by policy: Not that",
    ]


def test_a_parents_message_passes_the_childs_request_policies(api, actor):
    scout = actor("scout", policies=SENTINEL | REDACT)
    lead = actor("lead", tools={"scout": scout})
    lead.says(calls(send("scout", "BLOCK_THIS_TOKEN now", "one")))
    session = api.start(lead.file)
    session.ask("Go")
    assert "[Denied by policy: contains reserved token" in session.notices()[0]
    assert scout.requests == []

    lead.says(calls(send("scout", "A secret.", "one")))
    session.ask("Again")
    denied, passed = scout.requests[0].user_texts
    assert denied[:17] == "[Denied by policy"
    assert passed == "A ***."


def test_a_cost_budget_reads_what_was_spent_and_asks_once_across_sessions(server, actor):
    budget = declared("cost.user_daily_cost_budget", max_cost_usd=2.5, ask_thresholds_usd=[1])
    price = {"price": {"input": 0, "output": 200_000}}  # A dollar an answer.
    agent = actor(executor=price, policies={"budget": budget})
    with server.api() as admin, server.api(user=agent.model_name) as api:
        (server.folder / "paid.yaml").write_text(json.dumps(agent.file))
        assert server.manage("install", server.folder / "paid.yaml").returncode == 0
        agent_id = ok(admin.get("/v1/agents"))["data"][0]["id"]
        first, second, third = (api.create(agent_id=agent_id) for _ in range(3))
        first.ask("One")
        with ThreadPoolExecutor() as pool:
            pool.submit(second.send, "Two")
            request = second.asked()
            assert "spent $1.00" in request["params"]["message"]
            second.resolve(request)
        second.settled()
        third.ask("Three")
        assert "spent $3.00" in first.send("Four")["reason"]


def test_a_budget_on_a_model_with_no_price_says_how_to_give_one(api, actor):
    agent = actor(policies={"budget": declared("cost.cost_budget", max_cost_usd=1)})
    assert "executor.price" in api.start(agent.file).send("Hi")["reason"]


def test_the_policy_model_judges_with_the_servers_key(own_server, actor, model):
    env = {"OMNIGENT_POLICY_MODEL": "judge", "OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "ours"}
    model.always(
        "judge",
        lambda asked: json.dumps(
            {"action": "deny" if "fool" in asked.user_texts[0] else "allow", "reason": "Rude"}
        ),
    )
    agent = actor(policies={"nice": {"type": "prompt", "prompt": "No insults."}}).says("You fool.")
    with own_server(env=env).start().api() as api:
        session = api.start(agent.file)
        assert session.send("You fool.")["reason"] == "Rude"
        assert session.ask("Hello.") == "[Denied by policy: Rude]"
        model.script("judge", Reply("No such model", status=404))
        assert "policy nice failed" in session.send("Hello.")["reason"]
    assert len(model.requests("judge")) == 4
    assert len(agent.requests) == 1
    assert "No insults." in model.requests("judge")[0].instructions
    assert model.requests("judge")[0].headers["Authorization"] == "Bearer ours"


def test_enforce_sandbox_takes_away_what_the_agent_file_gave(api, actor):
    agent = actor(os_env={"sandbox": {"write_paths": ["."]}})
    write = calls(call("sys_os_write", {"path": "note.txt", "content": "hi"}))
    session = api.start(agent.says(write, "Ok.", write, "Ok.").file)
    session.ask("Write")
    ok(session.post("/policies", posted("safety.enforce_sandbox", write_paths=[])))
    session.ask("Again")
    assert ["error" in json.loads(output) for output in session.outputs()] == [False, True]

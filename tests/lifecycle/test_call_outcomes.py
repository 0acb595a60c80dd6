"""How a tool call ended is stored, and does not depend on what its output says."""

import sys
from pathlib import Path

import pytest

from tests.support import mcp_server
from tests.support.agents import calls, function, task
from tests.support.api import Session, ok
from tests.support.model import Reply, call
from tests.support.policies import OWN
from tests.support.using import shell, use
from tests.support.waiting import until

TOOLS = {name: function(name) for name in ("echo", "explode", "tally", "interview")}
ASK = {"ask": {"type": "function", "handler": "tests.support.functions.ask_about_calls"}}
LOOKS_BAD = call("echo", {"text": "Error: is how this line of the log begins"})


def guard(name):
    return {"guard": {"type": "function", "handler": OWN + name}}


@pytest.mark.parametrize("policies", [{}, guard("redact_results")], ids=["plain", "screened"])
def test_each_kind_of_tool_says_whether_it_failed(api, actor, bubblewrap, policies):
    server = {"type": "mcp", "command": sys.executable, "args": ["server.py"]}
    scout = actor("scout", call=["send", "task"]).says("Error: none found.", Reply(status=400))
    agent = actor(tools=TOOLS | {"t": server, "scout": scout}, os_env={}, policies=policies)
    source = Path(mcp_server.__file__).read_text()
    session = api.start({"agent.yaml": agent.file, "server.py": source})
    expected = [
        (LOOKS_BAD, "completed"),
        (call("echo", {"text": '{"error": "in the data"}'}), "completed"),
        (call("explode"), "failed"),
        (call("echo", "{not json"), "failed"),
        (call("no_such_tool"), "failed"),
        (shell("echo Error"), "completed"),
        (shell("exit 3"), "failed"),
        (shell("sleep 60", timeout=0.05), "failed"),
        (call("sys_os_read", {"path": "absent"}), "failed"),
        (call("sys_session_close", {"conversation_id": "absent"}), "failed"),
        (call("sys_session_get_info", {"session_id": "absent"}), "failed"),
        (call("t__count"), "completed"),
        (call("t__refuse"), "failed"),
        (task("scout", "Look."), "completed"),
        (task("scout", "Look again."), "failed"),
    ]

    use(session, agent, *(made for made, _ in expected))

    assert session.call_outcomes() == [outcome for _, outcome in expected]


@pytest.mark.parametrize("phase", ["calls", "results"])
def test_what_a_policy_denies_is_denied(api, actor, phase):
    agent = actor(tools=TOOLS, policies=guard(f"deny_echo_{phase}"))
    session = api.start(agent.file)

    use(session, agent, LOOKS_BAD)

    assert session.call_outcomes() == ["denied"]


@pytest.mark.both_modes
def test_a_declined_call_is_denied_and_the_one_beside_it_is_cancelled(api, actor):
    agent = actor(tools=TOOLS, policies=ASK)
    session = api.start(agent.says(calls(call("explode", call_id="a"), LOOKS_BAD)).file)
    session.send("Go.")
    asked = session.wait(lambda now: len(now["pending_elicitations"]) == 2)["pending_elicitations"]

    with session.stream() as stream:
        session.resolve(asked[1], "decline")
        stream.wait("response.cancelled")

    expected = {"a": "cancelled", LOOKS_BAD.call_id: "denied"}
    streamed = [event["item"] for event in stream.of("response.output_item.done")]
    assert {item["call_id"]: item["outcome"] for item in streamed} == expected
    nested = [item for item in session.get()["items"] if "outcome" in item]
    assert {item["data"]["call_id"]: item["outcome"] for item in nested} == expected
    assert set(session.outputs()) == {"[Cancelled — tool execution was interrupted.]"}
    fork = Session(api, ok(session.post("/fork", {}))["id"])
    assert fork.call_outcomes() == session.call_outcomes()


def test_a_declined_question_is_denied(api, actor):
    agent = actor(tools=TOOLS).says(calls(call("interview", {"questions": ["Why?"]})))
    session = api.start(agent.file)
    session.send("Go.")

    session.resolve(session.asked(), "decline")
    session.settled()

    assert session.call_outcomes() == ["denied"]


@pytest.mark.parametrize(
    ("made", "policies", "ending"),
    [
        (LOOKS_BAD, {}, "completed — echo returned: Error: is how this line"),
        (call("explode"), {}, "failed — explode error: ValueError: no fuel"),
        (shell("exit 3"), {}, "failed — sys_os_shell error: {"),
        (LOOKS_BAD, guard("deny_echo_calls"), 'failed — echo error: {"error": "Denied by policy'),
        (LOOKS_BAD, guard("deny_echo_results"), "failed — echo error: [Result suppressed"),
    ],
    ids=["looks bad", "raises", "exits", "call denied", "result denied"],
)
def test_a_background_task_ends_as_its_call_did(api, actor, bubblewrap, made, policies, ending):
    agent = actor(tools=TOOLS, os_env={}, policies=policies)
    session = api.start(agent.file)

    use(session, agent, call("sys_call_async", {"tool": made.name, "args": made.arguments}))

    def entry():
        (inbox,) = use(session, agent, call("sys_read_inbox"))
        return "task handle_" in inbox and inbox

    assert ending in until(entry)


@pytest.mark.parametrize(
    ("given", "stored"), [({}, "completed"), ({"outcome": "failed"}, "failed")]
)
def test_a_client_says_how_its_tool_ended(api, actor, given, stored):
    weather = {"type": "function", "runtime": "client", "parameters": {"type": "object"}}
    agent = actor(tools={"weather": weather}).says(calls(call("weather", call_id="w")))
    session = api.start(agent.file)
    session.send("Go.")
    session.wait(lambda now: now["items"][-1]["status"] == "action_required")
    data = {"call_id": "w", "output": "Error: rain."}

    wrong = {"type": "function_call_output", "data": data | {"outcome": "sad"}}
    assert "data.outcome" in session.post("/events", wrong).json()["error"]["message"]
    session.event("function_call_output", **data, **given)
    session.settled()

    assert session.call_outcomes() == [stored]


def test_history_that_a_client_gives_keeps_its_outcomes(api, actor):
    data = {"call_id": "c", "output": "No.", "outcome": "denied"}
    item = {"type": "function_call_output", "data": data}
    agent_id = ok(api.upload(actor().file))["agent_id"]
    seeded = api.create(agent_id=agent_id, initial_items=[item])
    seeded.event("external_conversation_item", item_type=item["type"], item_data=data)
    body = {"source": "pi", "external_session_id": agent_id, "items": [item | {"response_id": "r"}]}
    imported = Session(api, ok(api.post("/v1/imports", json=body))["session_id"])

    for session, count in ((seeded, 2), (imported, 1)):
        assert [each["outcome"] for each in session.get()["items"]] == ["denied"] * count

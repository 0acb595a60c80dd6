"""One session's turns: answers, tools, steering, interrupts and failures."""

import json
import threading

import pytest

from tests.support.agents import calls, function
from tests.support.model import Reply, call
from tests.support.waiting import until

TOOLS = {name: function(name) for name in ("add", "shout", "explode", "tally")}
WIRES = [{}, {"use_responses": False}, {"harness": "anthropic"}]


def test_a_message_is_stored_and_running_before_the_202_and_names_the_session(api, actor):
    release = threading.Event()
    session = api.start(actor().says(Reply("Hi.", hold=release)).file)

    item_id = session.send("Hello,\n  world. " + "x" * 80)["item_id"]

    snapshot = session.get()
    assert (snapshot["status"], snapshot["items"][0]["id"]) == ("running", item_id)
    assert snapshot["title"] == "Hello, world. " + "x" * 45 + "…"
    assert snapshot["runner_online"] is True


def test_a_plain_agent_is_offered_only_what_it_can_use(api, actor):
    agent = actor()
    api.start(agent.file).ask("Hello.")

    assert sorted(agent.requests[0].tools) == [
        "sys_session_get_history",
        "sys_session_get_info",
        "sys_session_list",
        "sys_session_rename",
    ]


@pytest.mark.parametrize("executor", WIRES)
def test_every_bad_call_gets_an_error_output_and_the_session_goes_on(api, actor, executor):
    agent = actor(executor=executor, tools=TOOLS)
    made = [
        call("add", '{"a": '),
        call("fly"),
        call("explode"),
        call("add", {"a": "x"}),
        call("add", "[1]"),
    ]
    agent.says(calls(*made, call("shout", {"text": "é"})), "Recovered.")

    assert api.start(agent.file).ask("Go.") == "Recovered."

    broken, unknown, raised, mistyped, no_object, fine = agent.requests[1].outputs
    assert broken.startswith("Error: the arguments are not valid JSON")
    assert unknown.startswith("Error: there is no tool named 'fly'")
    assert raised == "Error: ValueError: no fuel"
    assert mistyped.startswith("Error: invalid arguments: a:")
    assert no_object.startswith("Error: ")
    assert fine == '{"loud": "É"}'


def test_call_ids_may_repeat_within_an_answer_and_across_turns(api, actor):
    agent = actor(tools=TOOLS)
    session = api.start(agent.file)
    for first in (1, 3):
        agent.says(calls(call("add", {"a": first}, "same"), call("add", {"a": first + 1}, "same")))
        session.ask("Add.")

    assert agent.requests[-1].outputs == ["2", "3", "4", "5"]


def test_the_calls_of_one_answer_run_at_the_same_time(api, actor, tmp_path):
    one, two = str(tmp_path / "one"), str(tmp_path / "two")
    each_waits_for_the_other = [
        call("tally", {"path": a, "until_exists": b}) for a, b in ((one, two), (two, one))
    ]
    session = api.start(actor(tools=TOOLS).says(calls(*each_waits_for_the_other)).file)
    session.ask("Go.")

    assert session.outputs() == ["tallied"] * 2


@pytest.mark.both_modes
def test_steering_gets_a_response_of_its_own_with_no_idle_between(api, actor):
    release = threading.Event()
    agent = actor(tools=TOOLS).says(
        Reply(calls=[call("add", {"a": 1})], hold=release), "Two.", "Steered."
    )
    session = api.start(agent.file)

    with session.stream() as stream:
        session.send("Add.")
        agent.wait()
        session.send("Then this.")
        release.set()
        stream.wait("session.status", status="idle")

    assert agent.requests[1].user_texts == ["Add."]
    assert [piece.kind for piece in agent.requests[2].pieces] == [
        "user",
        "call",
        "output",
        "assistant",
        "user",
    ]
    assert [event["status"] for event in stream.of("session.status")] == ["running", "idle"]
    assert len(stream.of("response.completed")) == 2


@pytest.mark.both_modes
def test_an_interrupt_drops_the_request_and_stores_no_half_answer(api, actor):
    agent = actor().says(Reply("Half", stall=threading.Event()))
    session = api.start(agent.file)

    with session.stream() as stream:
        session.send("Go.")
        stream.wait("response.output_text.delta")
        assert session.event("interrupt") == {"queued": False}
        assert session.get()["status"] == "idle"
        stream.wait("session.status", status="idle")

    assert stream.types[-3:] == ["session.interrupted", "response.cancelled", "session.status"]
    assert agent.requests[0].dropped.wait(60)
    assert session.texts("assistant") == []
    session.ask("Again.")
    assert agent.requests[1].user_texts[1].startswith("[System: interrupted]\n")


def test_an_interrupt_does_not_wait_for_a_tool(api, actor, tmp_path):
    ran, release = tmp_path / "ran", tmp_path / "release"
    agent = actor(tools=TOOLS).says(
        calls(call("tally", {"path": str(ran), "until_exists": str(release)}))
    )
    session = api.start(agent.file)
    session.send("Go.")
    until(ran.exists)

    session.event("interrupt")
    session.ask("Something else.")
    release.touch()
    session.ask("And more.")

    assert session.outputs() == ["[Cancelled — tool execution was interrupted.]"]


def test_interrupting_an_idle_session_changes_nothing(api, actor):
    session = api.start(actor().file)

    assert session.event("interrupt") == {"queued": False}
    assert session.items() == []


def test_a_failed_turn_says_why_and_the_session_takes_more(api, actor):
    session = api.start(actor().says(Reply("No such model.", status=404)).file)

    with session.stream() as stream:
        session.send("Go.")
        stream.wait("session.status", status="failed")

    assert stream.types[-2:] == ["response.failed", "session.status"]
    assert "No such model." in session.get()["last_task_error"]["message"]
    assert session.items("error")[0]["source"] == "llm"
    session.ask("Again.")
    assert session.get()["last_task_error"] is None


@pytest.mark.parametrize(("second", "resets"), [("One two three.", 0), ("Other words.", 1)])
def test_a_retry_streams_no_text_twice(api, actor, second, resets):
    agent = actor().says(
        Reply(status=429, headers={"Retry-After": 0}), Reply("One two", cut=True), second
    )
    session = api.start(agent.file)

    with session.stream() as stream:
        session.send("Go.")
        stream.wait("response.completed")

    assert session.texts("assistant") == [second]
    assert len(stream.of("response.retry")) == 2
    assert len(stream.of("response.output_text.reset")) == resets
    assert stream.text == "One two" * resets + second


def test_a_turn_stops_at_max_iterations(api, actor):
    agent = actor(executor={"max_iterations": 3}).always(calls(call("sys_session_get_info")))
    session = api.start(agent.file)
    session.send("Loop.")

    assert session.settled("failed")["last_task_error"]["code"] == "max_iterations"
    assert len(agent.requests) == 3


def test_a_background_call_can_be_cancelled_and_wakes_nobody(api, actor, tmp_path):
    arguments = json.dumps(
        {"path": str(tmp_path / "ran"), "until_exists": str(tmp_path / "release")}
    )

    def cancel(asked):
        return calls(
            call("sys_cancel_async", {"handle_id": json.loads(asked.outputs[0])["handle_id"]})
        )

    agent = actor(tools=TOOLS).says(
        calls(call("sys_call_async", {"tool": "tally", "args": arguments}))
    )
    agent.says(cancel, cancel, calls(call("sys_read_inbox")), calls(call("sys_read_inbox")))
    session = api.start(agent.file)
    session.ask("Go.")
    (tmp_path / "release").touch()

    started, cancelled, again, entry, empty = session.outputs()
    handle = json.loads(started)["handle_id"]
    assert json.loads(cancelled) == {"cancelled": True, "handle_id": handle}
    assert again == f"Error: no in-flight task with handle_id {handle}"
    assert (entry, empty) == (
        f"[System: task {handle} cancelled]",
        "Inbox is empty — no completed tasks.",
    )
    assert session.texts("user") == ["Go."]


def test_a_tool_that_ends_in_a_cancellation_gets_an_error_output(api, actor):
    session = api.start(
        actor(tools={"give_up": function("give_up")}).says(calls(call("give_up"))).file
    )
    session.ask("Go.")

    assert session.outputs() == ["Error: CancelledError: "]

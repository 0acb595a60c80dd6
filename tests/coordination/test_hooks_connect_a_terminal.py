"""Claude Code's hooks, sent as the program sends them."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import ok
from tests.support.coordination import Place, Terminal, refused

pytestmark = pytest.mark.both_modes

AUDITOR = {"agent_id": "a3f84a", "agent_type": "auditor"}


@pytest.fixture
def terminal(api, place):
    return Terminal(api, place)


def test_a_terminal_is_a_session_with_its_status_and_its_conversation(place, terminal):
    assert place.holder == terminal.id
    assert terminal.record["status"] == "idle"
    use = {"tool_name": "Bash", "tool_input": {"command": "cat notes"}, "tool_use_id": "u1"}

    terminal.hook("UserPromptSubmit", prompt="Read the notes.")
    assert terminal.hook("PreToolUse", model="claude-sonnet-4-5", **use) == {}
    assert terminal.get()["status"] == "running"
    assert terminal.record["status"] == "working"
    assert terminal.record["commands"][0]["what"] == "cat notes"
    terminal.hook("PostToolUse", tool_response={"stdout": "alpha"}, **use)
    assert terminal.record["commands"] == []
    assert terminal.hook("Stop", last_assistant_message="They say alpha.") == {}

    snapshot = terminal.get()
    assert (snapshot["status"], snapshot["title"]) == ("idle", "Read the notes.")
    assert snapshot["external_session_id"] == terminal.uuid
    assert terminal.outputs() == ['{"stdout": "alpha"}']
    assert terminal.texts("assistant") == ["They say alpha."]
    terminal.hook("SessionEnd")
    assert place.holder is None
    assert terminal.record["status"] == "stopped"


def test_hooks_that_race_make_one_session(api):
    body = {"hook_event_name": "SessionStart", "session_id": "same", "source": "startup"}
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: ok(api.post("/v1/hooks/claude", json=body)), range(6)))
    assert len(ok(api.get("/v1/sessions"))["data"]) == 1
    assert len(ok(api.get("/v1/environments"))["data"]) == 1


def test_a_bad_hook_is_refused_and_an_unknown_one_skipped(api, terminal):
    assert "session_id" in refused(api.post("/v1/hooks/claude", json={"hook_event_name": "x"}), 400)
    refused(api.post("/v1/hooks/claude", json=[]), 400)
    assert terminal.hook("InventedNextWeek", news=1) == {}


def test_facts_and_rules_come_at_the_start_and_after_a_compaction(api, place):
    place.do("facts", title="The gate sticks.")
    place.do("rules", title="Never push to main.")
    terminal = Terminal(api, place)
    assert "Never push to main.\n\nFacts:\n- The gate sticks." in terminal.greeting
    assert terminal.context("UserPromptSubmit", prompt="Go.") == ""

    for _ in range(2):
        terminal.hook("PreCompact")
    assert terminal.record["status"] == "compacting"
    terminal.hook("SubagentStop", agent_id="summary", agent_type="")
    assert "The gate sticks." in terminal.context("SessionStart", source="compact")
    for _ in range(2):
        terminal.hook("PostCompact", compact_summary="So far, so good.")

    assert len(terminal.record["compactions"]) == 1
    assert terminal.record["status"] == "working"
    assert [item["summary"] for item in terminal.items("compaction")] == ["So far, so good."]
    assert terminal.child_rows() == []


def test_nudges_and_messages_reach_only_their_agent_and_only_once(place, terminal):
    terminal.hook("SubagentStart", **AUDITOR)
    place.do("nudges", title="Look up")
    terminal.send("Are you there?")
    assert terminal.get()["active_response_id"] is None
    assert terminal.context(**AUDITOR) == ""

    nudge, message = terminal.context().split("\n\n")

    assert nudge == "[System: nudge] Look up"
    assert message.endswith("]\nAre you there?")
    assert terminal.context() == ""
    place.do("nudges", title="One more")
    assert terminal.hook("Stop") == {"decision": "block", "reason": "[System: nudge] One more"}
    assert terminal.hook("Stop") == {}


def test_the_last_hundred_nudges_are_kept(place, terminal):
    for number in range(101):
        place.do("nudges", title=f"Line {number}")
    assert terminal.context().count("[System: nudge]") == 101
    place.do("nudges", title="Line 101")
    assert [row["title"] for row in place.list("nudges")] == [f"Line {n}" for n in range(2, 102)]


def test_a_stop_request_is_one_nudge_in_claudes_words_and_dies_with_the_session(place, terminal):
    for _ in range(2):
        place.do("stop_task", task_id="b7wu1410l", description="Poll production")
    assert terminal.context() == (
        "[System: nudge] The user asks you to stop Poll production\n"
        "Run TaskStop with task_id b7wu1410l now, then go on with the rest of your work."
    )
    place.do("stop_task", task_id="b8", description="A pending one")
    terminal.denial("Bash")

    terminal.hook("SessionEnd")

    late = place.post("stop_task", task_id="b9", description="An old poll", to=terminal.id)
    assert "has stopped" in refused(late)
    assert terminal.record["commands"] == []
    assert "nudge] The user" not in terminal.context("SessionStart", source="resume")
    assert len(place.list("nudges")) == 1


def test_an_evicted_terminal_may_read_but_not_write(place, terminal, start):
    rival = start()
    assert terminal.denial() is None

    place.do("claim", rival, reason="it was left open")

    for tool in ("Write", "Edit", "Bash", "Agent", "mcp__tickets__close"):
        assert f"claimed by session {rival.id} (it was left open)" in terminal.denial(tool)
    assert terminal.denial(**AUDITOR)
    assert terminal.denial("Read") is terminal.denial("mcp__omnigent__sys_environment") is None
    assert "on hold" in terminal.context("UserPromptSubmit", prompt="Go on.")
    assert place.holder == rival.id
    place.do("claim", terminal, reason="it was mine")
    assert terminal.denial() is None


@pytest.mark.parametrize("how", ["stop", "interrupt", "stop_session"])
def test_a_stopped_terminal_is_halted_until_its_user_goes_on(place, terminal, how):
    terminal.hook("UserPromptSubmit", prompt="Go.")

    place.do("stop") if how == "stop" else terminal.event(how)

    assert terminal.hook("PostToolUse")["continue"] is False
    assert terminal.hook("UserPromptSubmit", prompt="<task-notification>")["continue"] is False
    assert "stopped" in terminal.denial("Read")
    assert place.holder is None
    assert terminal.get()["status"] == "idle"
    terminal.hook("UserPromptSubmit", prompt="Go on.")
    assert place.holder == terminal.id
    assert terminal.denial() is None


def test_a_sub_agent_is_announced_once_when_it_leaves_and_once_when_it_returns(place, terminal):
    launch = {"description": "audit the hooks", "subagent_type": "auditor", "model": "sonnet"}
    terminal.denial("Agent", tool_input=launch)
    for _ in range(2):
        terminal.hook("SubagentStart", **AUDITOR)
    terminal.hook("Stop")
    assert terminal.record["status"] == "busy"
    assert [(row["task"], row["running"]) for row in place.list("crew")] == [
        ("audit the hooks", True)
    ]

    for _ in range(2):
        terminal.hook("SubagentStop", last_assistant_message="All sound.", **AUDITOR)
    assert terminal.record["status"] == "idle"
    terminal.hook("SessionEnd")

    (child,) = terminal.children()
    assert child.texts("assistant") == ["All sound."]
    told = {
        "title": "auditor:a3f84a",
        "task": "audit the hooks",
        "kind": "auditor",
        "model": "sonnet",
    }
    marks = terminal.items("resource_event")
    assert [(mark["event_type"], mark["resource_id"], mark["resource"]) for mark in marks] == [
        ("session.subagent.delegated", child.id, told),
        ("session.subagent.returned", child.id, told | {"status": "completed"}),
    ]


def test_a_provider_error_stays_on_the_record_until_the_next_report(terminal):
    terminal.hook("UserPromptSubmit", prompt="Go.")
    terminal.hook("StopFailure", error="billing_error", last_assistant_message="out of credits")
    assert (terminal.record["status"], terminal.record["failure"]) == ("idle", "out of credits")
    terminal.hook("UserPromptSubmit", prompt="Again.")
    assert (terminal.record["status"], terminal.record["failure"]) == ("working", None)


def test_a_second_session_waits_beside_the_first_until_the_user_decides(api, place, terminal):
    second = Terminal(api, place)

    side = f"{place.name}-2"
    assert place.holder == terminal.id
    assert second.record["environment"] == side
    (question,) = place.list("questions")
    assert question["options"] == [f"Take over {place.name}", f"Stay in {side}"]
    assert terminal.id in question["detail"]
    route = f"questions/{question['id']}"
    own = place.post(f"{route}/settle", second, answer=question["options"][0], reason="I want it")
    assert "Only a user" in refused(own, 403)
    assert "Stay in" in refused(place.post(f"{route}/answer", answer="Maybe"), 400)
    place.do(f"{route}/answer", answer=f"Stay in {side}")
    assert place.holder == terminal.id
    assert second.record["environment"] == side

    third, fourth = Terminal(api, place), Terminal(api, place)
    assert third.record["environment"] == f"{place.name}-3"
    assert len(place.list("questions", status="open")) == 1
    third.resolve(third.asked(), content={"answer": f"Take over {place.name}"})

    assert place.holder == third.id
    assert terminal.record["hold"]["claimant"] == third.id
    assert f"You hold the environment {place.name}," in third.context()
    assert [each.record["environment"] for each in (second, fourth)] == [side, f"{place.name}-4"]


def test_a_newcomer_that_leaves_takes_its_question_along(api, place, terminal):
    second = Terminal(api, place)
    second.hook("SessionEnd")
    assert place.list("questions", status="open") == second.get()["pending_elicitations"] == []


def test_a_start_that_names_no_environment_takes_a_fitting_one(api, place, start):
    spare, ours = Place(api), Place(api)
    first, gone, of_ours = Terminal(api), Terminal(api, spare), start()
    assert place.holder == first.id
    gone.hook("SessionEnd")
    ours.do("switch", of_ours)
    of_ours.event("stop_session")

    heir = Terminal(api)

    assert spare.holder == heir.id
    for ending in (first, heir):
        ending.hook("SessionEnd")
    first.hook("SessionStart", source="resume")
    assert place.holder == first.id
    assert spare.holder is None
    ours.do("default")
    spare.do("switch", start())
    assert Terminal(api).record["environment"] == ours.name


def test_a_sub_agent_shows_the_last_instruction_that_it_was_sent(place, terminal):
    terminal.hook("SubagentStart", **AUDITOR)
    assert place.list("crew")[0]["instruction"] == ""
    for text in ("First", "Last"):
        terminal.denial("SendMessage", tool_input={"to": AUDITOR["agent_id"], "message": text})
    assert place.list("crew")[0]["instruction"] == "Last"


def test_a_detail_that_comes_late_does_not_put_back_a_status(terminal):
    def report(number):
        if number == 3:
            return terminal.hook("Stop")
        return terminal.hook("PermissionRequest", model=f"model-{number}")

    terminal.hook("UserPromptSubmit", prompt="Go.")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(report, range(8)))
    assert terminal.record["status"] == "idle"


def test_a_terminal_that_lost_its_seat_without_an_eviction_gets_it_back(
    api, place, terminal, start
):
    terminal.hook("SessionEnd")
    place.do("switch", visitor := start())
    Place(api).do("switch", visitor)

    terminal.query = {}
    terminal.hook("PostToolUse")

    assert place.holder == terminal.id


def test_nobody_starts_in_an_environment_just_because_they_were_added(person):
    stranger, bob = person(), person()
    theirs = Place(stranger)
    theirs.do("members", user=bob.name)
    theirs.do("facts", title="Deploy on Fridays")
    assert "Fridays" not in Terminal(bob).greeting
    assert theirs.list("agents") == []
    ok(bob.post(f"{theirs.path}/default"))
    assert "Fridays" in Terminal(bob).greeting


def test_a_calls_outcome_comes_from_its_hook(terminal):
    terminal.hook("PostToolUse", tool_name="Read", tool_response="Error: is its first line")
    terminal.hook("PostToolUseFailure", tool_name="Bash", error="Exit code 1")
    terminal.hook("PostToolUseFailure", tool_name="Bash", error="Stopped", is_interrupt=True)
    assert terminal.call_outcomes() == ["completed", "failed", "cancelled"]

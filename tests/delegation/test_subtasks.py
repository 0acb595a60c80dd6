"""`subtasks:` lets an agent fan work out to unnamed copies of itself."""

import json
import re
import threading
from itertools import accumulate

import pytest

from sessions_app.agents.load import load
from tests.support.agents import calls, function
from tests.support.model import Reply, call

TOOLS = {"add": function("add"), "shout": function("shout")}


def one(task):
    return call("run_subtask", {"task": task})


def many(*tasks, **more):
    return call("run_subtasks", {"tasks": tasks, **more})


@pytest.fixture
def team(actor):
    """A lead, and the model of its subtasks."""

    def make(tools=None, **subtasks):
        hand = actor("hand").always(lambda asked: f"did {asked.user_texts[-1]}")
        return actor(
            "lead", tools=tools or {}, subtasks={"executor": hand.executor, **subtasks}
        ), hand

    return make


def most_at_once(stream):
    steps = {"session.task.started": 1, "session.task.completed": -1, "session.task.failed": -1}
    return max(accumulate(steps.get(type_, 0) for type_ in stream.types))


def test_turning_them_on_adds_exactly_two_tools_that_speak_of_parallel(api, actor):
    agents = [actor(), actor(subtasks=False), actor(subtasks=True)]
    for agent in agents:
        api.start(agent.file).ask("Hello.")
    absent, off, on = (agent.requests[0] for agent in agents)

    assert absent.tools == off.tools
    added = [tool for tool in on.body["tools"] if tool["name"] not in absent.tools]
    assert [tool["name"] for tool in added] == ["run_subtask", "run_subtasks"]
    assert all("parallel" in tool["description"] for tool in added)


def test_a_subtask_has_the_parents_model_an_empty_history_and_no_tools_to_recurse(api, actor):
    lead = actor("lead", subtasks=True).says(calls(one("Count.")), "Three.")
    session = api.start(lead.file)
    session.ask("A secret.")

    asked = lead.requests[1]
    assert (asked.user_texts, asked.tools) == (["Count."], [])
    assert "You are the lead" not in asked.instructions
    assert session.outputs() == ["Three."]
    assert re.fullmatch("subtask-[0-9a-f]{8}", session.children()[0].get()["agent_name"])


@pytest.mark.parametrize(
    ("keys", "offered"),
    [
        ({}, ["add", "shout", "web_search"]),
        ({"exclude_tools": ["shout", "web_search"]}, ["add"]),
        ({"include_tools": ["shout"]}, ["shout"]),
        ({"include_tools": ["add", "shout"], "exclude_tools": ["shout"]}, ["add"]),
        ({"include_tools": []}, []),
        ({"include_tools": [], "extra_tools": {"recall": function("recall")}}, ["recall"]),
    ],
)
def test_which_tools_a_subtask_has(api, team, keys, offered):
    lead, hand = team(TOOLS | {"builtins": ["web_search"]}, prompt="Be brief.", **keys)
    api.start(lead.says(calls(one("Go."))).file).ask("Go.")

    assert sorted(hand.requests[0].tools) == offered
    assert hand.requests[0].instructions == "Be brief."


def test_a_failed_subtask_is_an_error_output(api, team):
    lead, hand = team()
    hand.says(Reply("No hands.", status=400))
    session = api.start(lead.says(calls(one("Go."))).file)
    session.ask("Go.")

    assert re.fullmatch("Error: .*No hands.*", session.outputs()[0])


def test_a_subtask_past_its_timeout_gives_its_slot_to_the_next(api, team):
    lead, hand = team(timeout=0.2, max_concurrency=1)
    hand.always(Reply("Late.", hold=threading.Event()))
    session = api.start(lead.says(calls(one("a"), one("b"))).file)
    session.ask("Go.")

    assert session.outputs() == ["Error: It timed out after 0.2 seconds."] * 2


def test_a_filter_that_names_no_tool_is_pointed_out(team):
    lead, _ = team(TOOLS, exclude_tools=["add", "shuot", "sys_os_shell"])

    assert load({"lead.yaml": json.dumps(lead.file).encode()}).warnings == (
        "lead.yaml: subtasks.exclude_tools names shuot, which is not a tool of this agent",
    )


def test_a_subtask_calls_inherited_and_extra_tools(api, team):
    lead, hand = team({"add": function("add")}, extra_tools={"shout": function("shout")})
    hand.says(calls(call("add", {"a": 1}), call("shout", {"text": "hi"})))
    api.start(lead.says(calls(one("Go."))).file).ask("Go.")

    assert hand.requests[1].outputs == ["2", '{"loud": "HI"}']
    assert "shout" not in lead.requests[0].tools


@pytest.mark.parametrize("asked", [[one("a"), one("b"), one("c")], [many("a", "b", "c")]])
def test_subtasks_run_at_the_same_time(api, team, asked):
    release = threading.Event()
    lead, hand = team()
    hand.always(Reply("Done.", hold=release))
    session = api.start(lead.says(calls(*asked)).file)

    with session.stream() as stream:
        session.send("Go.")
        hand.wait(3)
        release.set()
        stream.wait("session.status", status="idle")

    assert len(stream.of("session.task.started")) == len(stream.of("session.task.completed")) == 3


@pytest.mark.parametrize(("parallel", "at_once"), [(True, 3), (False, 1)])
def test_results_keep_their_order_and_one_failure_stops_nothing(api, team, parallel, at_once):
    lead, hand = team()
    hand.always(
        lambda asked: (
            Reply("no", status=400) if asked.user_texts == ["b"] else f"did {asked.user_texts}"
        )
    )
    session = api.start(lead.says(calls(many("a", "b", "c", parallel=parallel))).file)

    with session.stream() as stream:
        session.send("Go.")
        stream.wait("session.status", status="idle")

    first, second, third = session.outputs()[0].split("\n\n---\n\n")
    assert (first, third) == ("## a\n\ndid ['a']", "## c\n\ndid ['c']")
    assert second.startswith("## b\n\nError: ")
    assert most_at_once(stream) == at_once


@pytest.mark.parametrize(
    "asked", [[one(name) for name in "abcde"], [many(*"abcde")], [many(*"abc"), one("d"), one("e")]]
)
def test_max_concurrency_holds_the_excess_back_and_loses_none(api, team, asked):
    lead, hand = team(max_concurrency=2)
    session = api.start(lead.says(calls(*asked)).file)

    with session.stream() as stream:
        session.send("Go.")
        stream.wait("session.status", status="idle")

    assert most_at_once(stream) == 2
    assert sorted(each.user_texts[0] for each in hand.requests) == list("abcde")
    assert len(stream.of("response.completed")) == 1
    assert all(f"did {name}" in "".join(lead.requests[1].outputs) for name in "abcde")


def test_sessions_do_not_share_slots_and_an_interrupt_leaks_none(api, team):
    lead, hand = team(max_concurrency=1)
    lead.says(calls(many("a", "b")), calls(many("c", "d")))
    hand.says(*[Reply("Stuck.", hold=threading.Event())] * 2)
    first, second = api.start(lead.file), api.start(lead.file)
    first.send("Go.")
    hand.wait(1)
    second.send("Go.")
    hand.wait(2)

    for session in (first, second):
        session.event("interrupt")
        assert {row["current_task_status"] for row in session.child_rows()} == {"cancelled"}
    lead.says(calls(many("e", "f")))
    first.ask("Again.")

    assert first.outputs()[-1] == "## e\n\ndid e\n\n---\n\n## f\n\ndid f"
    assert [asked.user_texts[0] for asked in hand.requests] == list("acef")


@pytest.mark.parametrize("value", [0, -1, "many"])
def test_a_bad_max_concurrency_is_refused_at_upload(api, team, value):
    answer = api.upload(team(max_concurrency=value)[0].file)

    assert answer.status_code == 400
    assert "subtasks.max_concurrency" in answer.json()["error"]["message"]


@pytest.mark.long
def test_a_parent_waiting_on_500_tasks_holds_no_thread_and_survives_a_restart(own_server, team):
    server = own_server(env={"OMNIGENT_RUNNER_THREADS": "1"}).start()  # The children need it.
    lead, hand = team(max_concurrency=20)
    names = [f"t{number}" for number in range(500)]
    session = server.api().start(lead.says(calls(many(*names))).file)
    session.send("Go.")
    hand.wait(30)

    server.restart()
    for number in range(50, 501, 50):
        hand.wait(number)
    session.settled()

    assert session.outputs() == ["\n\n---\n\n".join(f"## {name}\n\ndid {name}" for name in names)]
    assert len(lead.requests) == 2


def test_an_interrupt_ends_the_response_of_a_subtask_that_waits_for_a_slot(api, actor):
    release = threading.Event()
    lead = actor(subtasks={"max_concurrency": 1}).says(
        calls(call("run_subtasks", {"tasks": ["One.", "Two."]})),
        Reply("First.", hold=release),
        Reply("Never said.", hold=release),
        "Second.",
    )
    session = api.start(lead.file)
    session.send("Go.")
    lead.wait(2)
    waiting = session.children(2)[1]
    waiting.send("Meanwhile?")
    lead.wait(3)

    waiting.event("interrupt")

    assert waiting.get()["status"] == "idle"
    release.set()
    session.settled()
    assert session.outputs()[0].endswith("Second.")


@pytest.mark.both_modes
def test_a_long_model_name_and_a_vast_concurrency_reach_a_subtask(api, actor):
    lead = actor(subtasks={"max_concurrency": 10**12})
    lead.executor["model"] = lead.model_name = lead.model_name * 20
    session = api.start(lead.says(calls(call("run_subtask", {"task": "One."})), "Done.").file)
    session.ask("Go.")

    assert session.outputs() == ["Done."]

"""One truthful list of sub-agents, whichever of their files have come."""

import json

import pytest

from tests.support.coordination import Place
from tests.support.transcripts import ago, claude, codex, imported, lines, tool_result, tool_use


@pytest.fixture
def crew(api):
    """Imports files, and gives some fields of each sub-agent by its task."""
    place = Place(api)

    def read(files, *fields):
        session = imported(api, files, environment=place.name)
        rows = place.list("crew", of=session.id)
        assert len(rows) == len({row["task"] for row in rows})
        return {row["task"]: tuple(row[field] for field in fields) for row in rows}

    return read


def test_claudes_sub_agents_end_with_their_result_unless_sent_to_the_background(crew):
    launches = [
        tool_use("fg", "Task", description="review", subagent_type="reviewer", model="sonnet"),
        tool_use("bg", "Agent", description="research", model="haiku", run_in_background="true"),
        tool_use("old", "Agent", description="forgotten", run_in_background=True),
        tool_use("no", "Agent", description="declined", run_in_background="false"),
    ]
    results = [
        tool_result("fg", "One finding"),
        tool_result("bg", "Async agent launched\nagentId: bg1"),
        tool_result("old", "Async agent launched\nagentId: old1"),
        tool_result("no", "Unknown agent type", is_error=True),
    ]
    told = [tool_use(text, "SendMessage", to="bg1", message=text) for text in ("First", "Last")]
    rows = claude("assistant", launches), claude("user", results), claude("assistant", told)
    files = {
        "s1.jsonl": lines(*rows),
        "agent-fg1.jsonl": lines(claude("user", "Review.", 61, "fg1")),
        "agent-fg1.meta.json": json.dumps({"toolUseId": "fg"}).encode(),
        "agent-bg1.jsonl": lines(claude("assistant", "Looking.", 9, "bg1")),
        "agent-old1.jsonl": lines(claude("assistant", "Looking.", 11, "old1")),
    }

    assert crew(files, "kind", "model", "running", "status", "instruction") == {
        "review": ("reviewer", "sonnet", False, "completed", ""),
        "research": ("agent", "haiku", True, None, "Last"),
        "forgotten": ("agent", None, False, None, ""),
        "declined": ("agent", None, False, "refused", ""),
    }


def test_a_background_sub_agent_ends_at_each_notice_and_runs_again_when_it_speaks(crew):
    def notice(minutes_ago):
        text = "<tool-use-id>a1</tool-use-id><status>completed</status>"
        row = {"type": "queue-operation", "operation": "enqueue", "content": text}
        return lines(row | {"timestamp": ago(minutes_ago)})

    def state():
        return crew(files, "running", "status")["review"]

    files = {
        "s1.jsonl": lines(
            claude("assistant", [tool_use("a1", "Agent", description="review")], 5),
            claude("user", [tool_result("a1", "Async agent launched. agentId: x1")], 5),
        )
    }
    assert state() == (True, None)
    files["agent-x1.jsonl"] = lines(claude("assistant", "Looking.", 4, "x1"))
    files["agent-x1.meta.json"] = json.dumps({"toolUseId": "the message that resumed it"}).encode()
    files["s1.jsonl"] += notice(3)
    assert state() == (False, "completed")
    files["agent-x1.jsonl"] += lines(claude("assistant", "More.", 2, "x1"))
    assert state() == (True, None)
    files["s1.jsonl"] += notice(1)
    assert state() == (False, "completed")


def spawn(call_id, output, **arguments):
    call = {"name": "spawn_agent", "arguments": json.dumps(arguments)}
    return lines(
        codex("response_item", type="function_call", call_id=call_id, **call),
        codex("response_item", type="function_call_output", call_id=call_id, output=output),
    )


def thread(name, text):
    source = {"subagent": {"thread_spawn": {"parent_thread_id": "p", "agent_path": "/root/iris"}}}
    return lines(
        codex("session_meta", id=name, source=source),
        codex("event_msg", type="task_started"),
        codex("response_item", type="message", role="assistant", content=text),
    )


def test_codexs_sub_agents_are_found_by_their_path_and_a_refused_one_never_runs(crew):
    path = json.dumps({"task_name": "/root/iris"})
    files = {
        "p.jsonl": lines(codex("session_meta", id="p"))
        + spawn("c1", path, task_name="iris", agent_type="reviewer", model="gpt-6-sol")
        + spawn("c2", "8 helpers are kept for reuse", task_name="bea", agent_type="designer"),
        "c.jsonl": thread("c", "Looking."),
    }
    assert crew(files, "kind", "model", "running", "status") == {
        "iris": ("reviewer", "gpt-6-sol", True, None),
        "bea": ("designer", None, False, "refused"),
    }

    files["c.jsonl"] += lines(codex("event_msg", type="task_complete"))

    assert crew(files, "running", "status")["iris"] == (False, "completed")


def test_two_sub_agents_that_had_the_same_path_stay_two(api):
    spawns = (spawn(key, json.dumps({"task_name": "/root/iris"}), task_name="iris") for key in "ab")
    files = {"p.jsonl": lines(codex("session_meta", id="p")) + b"".join(spawns)}
    imported(api, files)

    session = imported(api, files | {name: thread(name, f"I am {name}.") for name in "cd"})

    said = sorted(child.texts("assistant") for child in session.children())
    assert said == [["I am c."], ["I am d."]]


def test_a_sub_agents_own_sub_agent_stands_below_it(api):
    def launch(key, agent=None):
        return lines(
            claude("assistant", [tool_use(key, "Agent", description=key)], agent=agent),
            claude("user", [tool_result(key, f"agentId: {key}1")], agent=agent),
        )

    files = {"s1.jsonl": launch("a"), "agent-b1.jsonl": lines(claude("user", "Deep.", 61, "b1"))}
    files |= {"agent-a1.jsonl": launch("b", "a1"), "agent-b1.meta.json": b'{"spawnDepth": 2}'}

    (child,) = imported(api, files).children()

    assert [each.texts("user") for each in child.children()] == [["Deep."]]

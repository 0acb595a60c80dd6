"""`call: task`: the parent waits, and the child's answer is the output of its call."""

import json
import threading

import pytest

from tests.support.agents import calls, function, task
from tests.support.model import Reply, call


@pytest.mark.both_modes
def test_the_same_turn_goes_on_with_the_answer(api, actor):
    poet = actor("poet", call="task").says("Roses are red.")
    lead = actor("lead", tools={"poet": poet}).says(calls(task("poet", "Rhyme.")), "Here it is.")
    session = api.start(lead.file)

    assert session.ask("A secret wish.") == "Here it is."

    assert lead.requests[1].outputs == ["Roses are red."]
    assert len({item["response_id"] for item in session.items() if item.get("model")}) == 1
    assert session.notices() == []
    assert poet.requests[0].user_texts == ["Rhyme."]
    assert poet.requests[0].instructions == "You are the poet."


def test_the_tool_has_the_authors_description_and_two_arguments(api, actor):
    lead = actor("lead", tools={"poet": actor("poet", call="task", description="Writes verse.")})
    api.start(lead.file).ask("Hello.")

    (offered,) = [tool for tool in lead.requests[0].body["tools"] if "task" in tool["name"]]
    assert offered["name"] == "task_poet"
    assert offered["description"].startswith("Writes verse.")
    assert list(offered["parameters"]["properties"]) == ["objective", "context"]
    assert offered["parameters"]["required"] == ["objective"]
    assert "sys_session_send" not in lead.requests[0].tools


def test_context_follows_the_objective_under_a_heading(api, actor):
    poet = actor("poet", call="task")
    lead = actor("lead", tools={"poet": poet}).says(
        calls(task("poet", "Rhyme.", context="It rains."))
    )
    api.start(lead.file).ask("Go.")

    assert poet.requests[0].user_texts == ["Rhyme.\n\n## Context\nIt rains."]


def test_a_child_that_says_nothing_twice_fails_its_task(api, actor):
    lead = actor("lead", tools={"poet": actor("poet", call="task").says("", "")})
    session = api.start(lead.says(calls(task("poet", "Rhyme."))).file)
    session.ask("Go.")

    (output,) = session.outputs()
    assert output.startswith("Sub-task 'poet' failed: The answer was empty")


def test_the_child_uses_its_own_tools(api, actor):
    clerk = actor("clerk", call="task", tools={"add": function("add")})
    clerk.says(calls(call("add", {"a": 2, "b": 2})), lambda asked: f"It is {asked.outputs[0]}.")
    lead = actor("lead", tools={"clerk": clerk}).says(calls(task("clerk", "Add.")))
    session = api.start(lead.file)
    session.ask("Go.")

    assert session.outputs() == ["It is 4."]
    assert "add" not in lead.requests[0].tools
    kinds = [item["type"] for item in session.children()[0].items()]
    assert kinds == ["message", "function_call", "function_call_output", "message"]


def test_several_agents_are_called_in_the_order_that_the_model_chooses(api, actor):
    tools = {name: actor(name, call="task").says(f"{name} done") for name in ("draft", "edit")}
    lead = actor("lead", tools=tools).says(
        calls(task("edit", "First.")), calls(task("draft", "Second."))
    )
    session = api.start(lead.file)
    session.ask("Go.")

    assert session.outputs() == ["edit done", "draft done"]
    tasks = session.get("/tasks", order="asc")["data"]
    assert [(each["agent_name"], each["objective"], each["result"]) for each in tasks] == [
        ("edit", "First.", "edit done"),
        ("draft", "Second.", "draft done"),
    ]
    assert all(each["completed"] and each["error"] is None for each in tasks)


def test_an_agent_delegates_to_its_namesake_under_another_tool_name(api, actor):
    inner = actor("analyst", call="task", tool_name="split").says("Part one.")
    outer = actor("analyst", tools={"analyst": inner}).says(
        calls(call("split", {"objective": "A"}))
    )
    session = api.start(outer.file)
    session.ask("Go.")

    assert session.outputs() == ["Part one."]
    assert "task_analyst" not in outer.requests[0].tools


def test_a_childs_failure_is_a_tool_result_and_an_outcome(api, actor):
    poet = actor("poet", call="task").says(Reply("No muse.", status=400))
    lead = actor("lead", tools={"poet": poet}).says(calls(task("poet", "Rhyme.")), "Never mind.")
    session = api.start(lead.file)

    with session.stream() as stream:
        assert session.ask("Go.") == "Never mind."
        (failed,) = stream.wait("session.task.failed")

    assert session.outputs()[0].startswith("Sub-task 'poet' failed: ")
    assert "No muse." in failed["error"]
    assert failed["error"] in failed["content"]
    assert stream.of("session.task.completed") == []
    (started,) = stream.of("session.task.started")
    for key in ("task_id", "agent_name", "objective"):
        assert failed[key] == started[key]
    (outcome,) = session.get("/tasks")["data"]
    assert (outcome["objective"], outcome["completed"], outcome["result"]) == (
        "Rhyme.",
        False,
        None,
    )
    assert outcome["error"] == failed["error"]
    assert outcome["usage"]["total_tokens"] == 0
    assert outcome["child_session_id"] == session.children()[0].id


def test_a_start_and_an_end_are_on_the_parents_stream_alone(api, actor):
    poet = actor("poet", call="task").says("Verse.")
    lead = actor("lead", tools={"poet": poet}).says(
        calls(call("task_poet", {"objective": "Rhyme."}, "c1"))
    )
    session = api.start(lead.file)

    with session.stream(tree=True) as stream:
        session.ask("Go.")
        stream.wait("session.status", status="idle", conversation_id=session.id)

    started, completed = [event for event in stream.events if ".task." in event["type"]]
    assert (started["type"], completed["type"]) == (
        "session.task.started",
        "session.task.completed",
    )
    for event in (started, completed):
        assert (event["conversation_id"], event["agent_name"], event["objective"]) == (
            session.id,
            "poet",
            "Rhyme.",
        )
    assert started["task_id"] == completed["task_id"]
    assert started["parent_tool_call_id"] == "c1"
    assert (completed["result"], completed["child_session_id"]) == (
        "Verse.",
        session.children()[0].id,
    )


@pytest.mark.parametrize("form", ["task", "background"])
@pytest.mark.parametrize(
    ("history", "second", "children"),
    [(None, ["Two."], 2), ("fresh", ["Two."], 2), ("persistent", ["One.", "Answer.", "Two."], 1)],
)
def test_history(api, actor, form, history, second, children):
    poet = actor("poet", call=form, history=history).always("Answer.")
    lead = actor("lead", tools={"poet": poet})
    session = api.start(lead.file)
    tool = "task_poet" if form == "task" else "background_task_poet"

    for objective in ("One.", "Two."):
        lead.says(calls(call(tool, {"objective": objective})))
        session.ask("Go.")

    assert [piece.text for piece in poet.requests[1].pieces] == second
    assert len(session.children()) == children
    assert [each["usage"]["total_tokens"] for each in session.get("/tasks")["data"]] == [15, 15]


def test_tasks_on_one_history_take_turns_and_each_gets_its_own_answer(api, actor):
    poet = actor("poet", call="task", history="persistent").always(
        lambda asked: f"Did {asked.user_texts[-1]}"
    )
    lead = actor("lead", tools={"poet": poet}).says(calls(*(task("poet", name) for name in "ABC")))
    api.start(lead.file).ask("Go.")

    assert lead.requests[1].outputs == ["Did A", "Did B", "Did C"]
    assert [piece.text for piece in poet.requests[2].pieces] == ["A", "Did A", "B", "Did B", "C"]


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"call": "shout"}, "tools.poet.call"),
        ({"call": "task", "history": "forever"}, "tools.poet.history"),
        ({"call": "background", "history": 3}, "tools.poet.history"),
        ({"call": "task", "description": ""}, "tools.poet.description"),
        ({"call": "task", "timeout": 0}, "tools.poet.timeout"),
        ({"max_sessions": 0}, "tools.poet.max_sessions"),
    ],
)
def test_a_bad_setting_is_refused_at_upload_by_its_key(api, actor, keys, named):
    answer = api.upload(actor("lead", tools={"poet": actor("poet", **keys)}).file)

    assert answer.status_code == 400
    assert named in answer.json()["error"]["message"]


def test_a_task_past_its_timeout_fails_and_its_request_is_dropped(api, actor):
    poet = actor("poet", call="task", timeout=0.3).says(Reply("Late.", hold=threading.Event()))
    session = api.start(
        actor("lead", tools={"poet": poet}).says(calls(task("poet", "Rhyme."))).file
    )
    session.ask("Go.")

    assert session.outputs() == ["Sub-task 'poet' failed: It timed out after 0.3 seconds."]
    assert all(asked.dropped.wait(60) for asked in poet.requests)


def test_one_task_is_cancelled_and_the_other_goes_on(api, actor):
    release = threading.Event()
    poet = actor("poet", call="task").always(Reply("Verse.", hold=release))
    lead = actor("lead", tools={"poet": poet}).says(calls(task("poet", "A"), task("poet", "B")))
    session = api.start(lead.file)
    session.send("Go.")
    poet.wait(2)

    first = session.get("/tasks", order="asc")["data"][0]
    assert session.post(f"/tasks/{first['id']}/cancel").json()["status"] == "cancelled"
    release.set()
    session.settled()

    assert lead.requests[1].outputs == ["Sub-task 'poet' failed: cancelled.", "Verse."]


def test_interrupting_the_parent_cancels_what_it_is_blocked_on(api, actor):
    poet = actor("poet", call="task", history="persistent").always(
        Reply("Late.", hold=threading.Event())
    )
    lead = actor("lead", tools={"poet": poet}).says(calls(task("poet", "A"), task("poet", "B")))
    session = api.start(lead.file)
    session.send("Go.")
    (asked,) = poet.wait()

    session.event("interrupt")

    assert session.get()["status"] == "idle"
    assert [each["status"] for each in session.get("/tasks")["data"]] == ["cancelled"] * 2
    assert asked.dropped.wait(60)
    assert session.ask("Something else.") == "Mock LLM response"
    assert (len(poet.requests), session.notices()) == (1, [])


SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def test_an_answer_that_breaks_its_schema_is_sent_back(api, actor):
    clerk = actor("clerk", call="task", output_schema=SCHEMA)
    clerk.says("Seven.", '{"n": "7"}', '```json\n{"n": 7}\n```')
    session = api.start(
        actor("lead", tools={"clerk": clerk}).says(calls(task("clerk", "Count."))).file
    )
    session.ask("Go.")

    assert session.outputs() == ['{"n": 7}']
    assert json.dumps(SCHEMA) in clerk.requests[0].instructions
    assert "not JSON" in clerk.requests[1].user_texts[-1]
    assert "at $.n" in clerk.requests[2].user_texts[-1]


def test_repairs_are_bounded(api, actor):
    clerk = actor("clerk", call="task", output_schema=SCHEMA, max_repairs=1).always("{}")
    session = api.start(
        actor("lead", tools={"clerk": clerk}).says(calls(task("clerk", "Count."))).file
    )
    session.ask("Go.")

    assert len(clerk.requests) == 2
    assert session.outputs()[0].startswith(
        "Sub-task 'clerk' failed: The answer breaks output_schema"
    )

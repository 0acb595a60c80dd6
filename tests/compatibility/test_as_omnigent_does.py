"""The details on which agents, clients and tests written for Omnigent depend."""

import json
import re
import threading

import pytest

from runners.harnesses.registry import MODULES
from sessions_app.agents.executors import DEFAULT, RUNNABLE
from tests.support.agents import calls, function, send
from tests.support.api import message, ok
from tests.support.model import Reply, call


def last_outputs(session, agent, *made):
    """The outputs of these calls, made one after the other."""
    agent.says(*map(calls, made))
    session.ask("Go.")
    return session.outputs()[-len(made) :]


def test_a_polling_driver_finds_its_message_and_then_its_answer(api, actor):
    agent = actor(executor={"profile": ""}).says(Reply("Hello.", deltas=False))
    agent.name = agent.model_name
    ok(api.upload(agent.file))
    (row,) = ok(api.get("/v1/sessions", params={"agent_name": agent.name, "limit": 1}))["data"]
    session = api.create(agent_id=row["agent_id"])
    ok(session.patch(runner_id=ok(api.get("/v1/runners"))["data"][0]["runner_id"]))

    item_id = session.send("Hi")["item_id"]

    asked, answer = (snapshot := session.settled())["items"]
    assert (asked["id"], asked["response_id"][:5], answer["response_id"][:5]) == (
        (item_id, "turn_", "resp_")
    )
    content = [{"type": "input_text", "text": "Hi"}]
    assert asked["data"] == {"role": "user", "content": content, "user_authored": True}
    content = [{"type": "output_text", "text": "Hello."}]
    assert answer["data"] == {"role": "assistant", "content": content, "model": agent.name}
    assert (snapshot["context_window"], snapshot["total_cost_usd"]) == (128_000, None)
    (body,) = (request.body for request in agent.requests)
    assert (body["model"], body["stream"]) == (agent.model_name, True)
    assert {"type", "name", "description", "parameters"} <= body["tools"][0].keys()


def test_the_tools_that_it_always_offers_run_though_they_are_not_listed(api, actor):
    agent = actor()
    session = api.start(agent.file)
    made = [
        call("sys_read_inbox"),
        call("sys_cancel_task", {"task_id": "t"}),
        call("sys_cancel_async", {"handle_id": "h"}),
        call("load_skill", {"name": "s"}),
        call("list_comments"),
        call("sys_agent_get", {"session_id": session.id}),
        call("sys_agent_list"),
        call("sys_policy_registry"),
    ]

    *texts, comments, described, agents, policies = last_outputs(session, agent, *made)

    assert texts == [
        "Inbox is empty — no completed tasks.",
        "Error: no in-flight task with task_id t",
        "Error: no in-flight task with handle_id h",
        "Error: skill 's' not found. Available skills: []",
    ]
    assert (json.loads(comments), json.loads(described)["name"]) == ({"comments": []}, "agent")
    assert json.loads(agents)["agents"]
    assert json.loads(policies)["policies"]
    assert {each.name for each in made}.isdisjoint(agent.requests[0].tools)


def test_async_false_takes_the_inbox_away(api, actor):
    agent = actor(**{"async": False})

    (output,) = last_outputs(api.start(agent.file), agent, call("sys_read_inbox"))

    assert output.startswith("Error: there is no tool named 'sys_read_inbox'")
    assert "load_skill" not in output


def test_the_life_of_a_child_in_its_words_and_order(api, actor):
    hold = threading.Event()
    child = actor("researcher").says(Reply("Found.", hold=hold))
    lead = actor("lead", tools={"researcher": child}, delivery="inbox")
    lead.says(calls(send("researcher", "Look.")), "Sent.", calls(call("sys_read_inbox")), "Done.")
    session = api.start(lead.file)

    with session.stream() as stream:
        session.send("Delegate.")
        stream.wait("session.status", status="waiting")
        child.wait()
        assert session.get()["status"] == "running"
        hold.set()
        stream.wait("session.status", status="idle")

    (row,), (receipt, entry) = session.child_rows(), session.outputs()
    assert (row["title"], row["session_name"]) == ("researcher:researcher-1", "researcher-1")
    receipt, named = json.loads(receipt), "researcher title 'researcher-1'"
    assert receipt.pop("message").startswith(
        f"[System: sub-agent {named} launching as task {row['id']}. "
    )
    assert receipt == {
        **dict.fromkeys(("task_id", "handle_id", "conversation_id"), row["id"]),
        **{"kind": "sub_agent", "agent": "researcher", "title": "researcher-1"},
        "status": "launching",
    }
    assert session.notices() == [
        "[System: sub-agent researcher/researcher-1 finished (completed) — "
        "1 result waiting in inbox. Call sys_read_inbox to collect.]"
    ]
    assert entry == (
        f"[System: sub-agent task {row['id']} completed — researcher:researcher-1 returned: Found.]"
    )
    assert [(i["event_type"], i["resource"]) for i in session.items("resource_event")] == [
        ("session.subagent.delegated", {"title": "researcher-1"}),
        ("session.subagent.returned", {"title": "researcher-1", "status": "completed"}),
    ]
    about = [event for event in stream.events if re.match("session.c", event["type"])]
    assert [event.get("child", {}).get("current_task_status") for event in about] == [
        *(None, "launching", "in_progress", "completed")
    ]


def test_a_send_may_pick_a_harness_that_the_sub_agent_allows(api, actor):
    child = actor("coder", executor={"allowed_harnesses": ["anthropic"]})
    lead = actor("lead", tools={"coder": child})
    lead.says(calls(*(send("coder", {"input": "Go.", "harness": h}) for h in ("pi", "Anthropic"))))
    session = api.start(lead.file)

    session.ask("Delegate.")

    assert "'coder' allows: openai-agents, anthropic." in session.outputs()[0]
    assert [each.get()["harness"] for each in session.children()] == ["anthropic"]
    assert [request.wire for request in child.requests] == ["anthropic"]
    assert "(args.harness may be: anthropic)" in json.dumps(lead.requests[0].body["tools"])


def test_a_child_takes_its_title_from_its_message_if_that_is_free(api, actor):
    parent = api.start(actor().file)
    body = {"agent_id": parent.get()["agent_id"], "parent_session_id": parent.id}
    twins = [api.create(**body) for _ in range(2)]

    for child in twins:
        child.ask("Look  around.")

    assert [child.get()["title"] for child in twins] == ["Look around.", None]


def test_every_item_can_be_stored_in_another_session(api, actor):
    agent = actor(tools={"add": function("add")}).says(calls(call("add", {"a": 1})))
    source, target = api.start(agent.file), api.start(agent.file)
    ok(source.attach("notes.txt", b"Notes"))
    source.ask("Add.")

    for item in (items := source.get()["items"]):
        target.event("external_conversation_item", item_type=item["type"], item_data=item["data"])

    assert items[0]["type"] == "resource_event"
    assert [item["data"] for item in target.get()["items"]] == [item["data"] for item in items]
    assert ok(target.post("/fork"))["items"][0]["data"] == items[0]["data"]


def test_a_background_call_in_its_words(api, actor):
    agent = actor(tools={"add": function("add")})
    session = api.start(agent.file)

    (started,) = last_outputs(
        session, agent, call("sys_call_async", {"tool": "add", "args": '{"a":2}'})
    )
    session.wait(lambda _: session.get("/tasks")["data"][0]["completed"])

    handle = json.loads(started)["handle_id"]
    assert re.fullmatch("handle_[0-9a-f]+", handle)
    assert last_outputs(session, agent, call("sys_read_inbox")) == [
        f"[System: task {handle} completed — add returned: 3]"
    ]


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        ("/v1/conversations", "use /v1/sessions"),
        ("/v1/hosts/a/runners", "the `runner` command"),
        ("/v1/sessions/a/resources", "`files` and `environments`"),
        ("/v1/sessions/a/resources/terminals/b", "`files` and `environments`"),
        ("/v1/imports/local/stream", "/v1/imports/transcripts"),
        ("/v1/hostsandmore", "There is no route"),
    ],
)
def test_a_route_that_we_lack_says_so(api, path, advice):
    answer = api.post(path, json={})

    assert (answer.status_code, answer.json()["error"]["code"]) == (404, "not_found")
    assert advice in answer.json()["error"]["message"]


@pytest.mark.parametrize(
    ("method", "path", "advice"),
    [("get", "/v1/sessions/projects", "with labels"), ("patch", "/v1/agents/a", "PUT it")],
)
def test_so_does_one_that_shares_its_path_with_ours(api, method, path, advice):
    answer = getattr(api, method)(path)

    assert (answer.status_code, answer.json()["error"]["code"]) == (404, "not_found")
    assert re.search(f"does not support .*{advice}", answer.json()["error"]["message"])


def test_a_key_with_no_effect_gives_a_warning(api, actor):
    uploaded = ok(api.upload(actor().file, host_type="managed", project_id=None))
    body = {"agent_id": uploaded["agent_id"], "git": {"branch_name": "b"}}
    made = ok(api.post("/v1/sessions", json=body))
    fork = ok(api.post(f"/v1/sessions/{made['id']}/fork", json={"side_chat": True}))

    assert [answer["warnings"] for answer in (uploaded, made, fork)] == [
        [f"{key} has no effect on this server"]
        for key in ("metadata: host_type", "body: git", "body: side_chat")
    ]


def test_a_harness_that_we_lack_warns_at_upload_and_fails_its_turn(api):
    agent = {"spec_version": 1, "name": "a", "executor": {"config": {"harness": "claude-native"}}}
    (warning,) = ok(api.upload({"config.yaml": agent}))["warnings"]
    session = api.start({"config.yaml": agent})

    session.send("Hi")

    assert "claude-native, which this server cannot run" in warning
    assert session.settled("failed")["last_task_error"]["code"] == "harness_not_configured"
    assert set(RUNNABLE) == {*MODULES, DEFAULT}  # That one is resolved to one of the others.


@pytest.mark.parametrize(
    ("kind", "harness"), [("claude_sdk", "claude-sdk"), ("agents_sdk", "openai-agents")]
)
def test_an_executor_type_names_its_harness(api, kind, harness):
    agent = {"spec_version": 1, "name": "a", "executor": {"type": kind, "model": "m"}}

    assert api.start({"config.yaml": agent}).get("/agent")["harness"] == harness


def test_a_seeded_session_takes_its_title_from_its_first_user_message(api, actor):
    parent = api.start(actor().file)
    seeded = {"agent_id": parent.get()["agent_id"], "initial_items": [*map(message, ("A  b", "C"))]}
    more = ({}, {"parent_session_id": parent.id}, {"title": "Given"})

    titles = [api.create(**seeded, **each).get()["title"] for each in more]

    assert titles == ["A b", "A b", "Given"]


def test_a_fork_does_not_take_default_for_the_name_of_a_model(api, actor):
    fork = ok(api.start(actor().file).post("/fork", {"model_override": "default"}))

    assert fork["model_override"] is None


def test_a_child_that_renames_itself_is_told_why_not(api, actor):
    child = actor("clerk").says(calls(call("sys_session_rename", {"title": "Mine"})))
    session = api.start(actor(tools={"clerk": child}).says(calls(send("clerk", "Go.", "a"))).file)

    session.ask("Delegate.")

    (clerk,) = session.children()
    refusal = {"renamed": False, "title": "clerk:a", "reason": "not_top_level"}
    assert (json.loads(*clerk.outputs()), clerk.get()["title"]) == (refusal, "clerk:a")
    assert "sys_session_rename" not in child.requests[0].tools


def test_a_send_with_a_bad_option_names_that_option_alone(api, actor):
    lead = actor(tools={"clerk": actor("clerk")})

    (output,) = last_outputs(
        api.start(lead.file), lead, send("clerk", {"input": "Go.", "file_ids": 5})
    )

    assert re.fullmatch(r"Error: invalid arguments: args\.file_ids: [^;]+", output)


def test_a_single_files_description_may_be_anything(api, actor):
    (warning,) = ok(api.upload(actor(description={"en": "A clerk."}).file))["warnings"]

    assert warning == "agent.yaml: description is not text, and is ignored"


def test_a_stream_as_bare_as_that_of_its_mock_model_is_read(api, actor):
    def event(name, **data):
        return f"event: response.{name}\ndata: {json.dumps(data)}\n\n"

    def end(item):
        return event("completed", response={"status": "completed", "output": [item]})

    asks = end({"type": "function_call", "call_id": "c", "name": "add", "arguments": '{"a": 1}'})
    said = {"type": "message", "content": [{"type": "output_text", "text": "Two."}]}
    agent = actor(tools={"add": function("add")}).says(
        *[Reply(events=[asks])] * 2,
        Reply(events=[event("output_text.delta", delta="Two. "), end(said)]),
    )
    session = api.start(agent.file)

    assert (session.ask("Add."), session.outputs()) == ("Two.", ["2", "2"])
    assert [item["call_id"] for item in session.items("function_call")] == ["c", "c"]
    assert len(agent.requests) == 3


def test_a_config_path_with_no_workspace_is_refused_and_not_dropped(api, actor):
    agent = actor(spawn=True)
    session = api.start(agent.file)
    given = ({}, {"agent_id": session.get()["agent_id"]})

    outputs = last_outputs(
        session, agent, *(call("sys_session_create", {"config_path": "a.yaml"} | g) for g in given)
    )

    assert ["only for an agent with os_env" in output for output in outputs] == [True] * 2
    assert session.children() == []

"""Omnigent's client, unchanged, against our server."""

import json
import subprocess
import threading

import pytest

from tests.support import manual
from tests.support.agents import calls, function, send
from tests.support.api import Session, bundle, ok
from tests.support.model import Reply, call
from tests.support.policies import fixed

WEATHER = {"runtime": "client", "parameters": {"type": "object"}}


async def ask(client, agent, *questions):
    chat = await client.sessions_chat(agent)
    return chat.session_id, [(await chat.query(question)).text for question in questions]


def test_a_chat_needs_no_binding_and_remembers(with_client, actor):
    agent = actor().says("Hello, Ada.", Reply("You are Ada.", deltas=False))

    _, answers = with_client(ask, bundle(agent.file), "I am Ada.", "Who am I?")

    assert answers == ["Hello, Ada.", "You are Ada."]
    assert agent.requests[1].user_texts == ["I am Ada.", "Who am I?"]


def test_a_token_goes_in_the_headers(with_client, locked_server, actor):
    agent = bundle(actor().says("Welcome.").file)
    headers = {"Authorization": f"Bearer {locked_server.token}"}

    assert with_client(ask, agent, "Hi", url=locked_server.url, headers=headers)[1] == ["Welcome."]
    with pytest.raises(AssertionError, match="OmnigentError: Send a token"):
        with_client(ask, agent, "Hi", url=locked_server.url)


def test_the_example_of_the_manual(their_python, locked_server, tmp_path):
    command = [their_python, "-Ic", manual.example("reference/from-omnigent.md", "python")]
    env = {"OMNIGENT_URL": locked_server.url, "OMNIGENT_TOKEN": locked_server.token}
    env["HOME"] = str(tmp_path)

    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)

    assert done.stdout.startswith("I am asking three sub-agents"), done.stderr


def test_an_installed_agent_by_name_on_a_chosen_runner(with_client):
    async def program(client):
        from omnigent_client import SessionsChat

        sessions = client.sessions
        agent = await sessions.resolve_agent("demo")
        session = await sessions.create_from_agent_id(agent.id, title="Tour", labels={"a": "b"})
        runner = await sessions.resolve_online_runner(harness=agent.harness)
        bound = await sessions.bind_runner(session.id, runner_id=runner)
        answer = await SessionsChat(sessions, None, None, bound).query("Show me.")
        return session, runner, bound, answer.text

    session, runner, bound, text = with_client(program)

    assert (session["runner_id"], session["title"], session["labels"]) == (None, "Tour", {"a": "b"})
    assert runner
    assert bound["runner_id"] == runner
    assert text


def test_text_streams_before_the_answer_ends_and_a_cancel_ends_the_stream(with_client, actor):
    async def program(client, agent):
        chat, chunks = await client.sessions_chat(agent), []
        async for chunk in await chat.query("Tell a story.", stream=True):
            chunks.append(chunk)
            if "".join(chunks) == "Once upon a time":
                await chat.cancel()
        return "".join(chunks), (await chat.refresh()).status, (await chat.query("Well?")).text

    agent = actor().says(Reply("Once upon a time", stall=threading.Event()), "Stopped.")

    assert with_client(program, bundle(agent.file)) == ["Once upon a time", "idle", "Stopped."]


def test_the_hooks_follow_a_turn(with_client, actor):
    async def program(client, agent):
        from dataclasses import fields

        from omnigent_client import StreamHooks

        heard = []
        hooks = {
            hook.name: lambda context, name=hook.name: heard.append((name, context))
            for hook in fields(StreamHooks)
        }
        await (await client.sessions_chat(agent, hooks=StreamHooks(**hooks))).query("Add.")
        return heard

    agent = actor(tools={"add": function("add")})
    agent.says(calls(call("add", {"a": 2})), Reply("Three.", reasoning="Easy."))

    heard = with_client(program, bundle(agent.file))

    last = dict(heard)
    assert list(last) == [
        *("on_response_start", "on_tool_call_start", "on_tool_call_end", "on_reasoning_start"),
        *("on_reasoning_end", "on_message_start", "on_message_end", "on_response_end"),
    ]
    assert last["on_tool_call_start"]["arguments"] == {"a": 2}
    assert last["on_tool_call_end"]["output"] == "3"
    assert last["on_reasoning_end"]["reasoning_text"] == "Easy."
    assert last["on_response_end"]["response"]["usage"]["total_tokens"] == 30


def test_files_go_both_ways(with_client, actor, tmp_path, bubblewrap):
    async def program(client, agent, path):
        chat = await client.sessions_chat(agent)
        result = await chat.query("Sum it up.", files=[path])
        files = client.files.for_session(chat.session_id)
        content = await files.get_content(result.files[0].id)
        await files.delete(result.files[0].id)
        return result.files, content.decode(), await files.list()

    (tmp_path / "notes.md").write_text("The launch is on Friday.")
    writable = {"sandbox": {"write_paths": ["."]}}
    agent = actor(os_env=writable, tools={"builtins": ["upload_file"]}).says(
        calls(call("sys_os_write", {"path": "summary.txt", "content": "Friday"})),
        calls(call("upload_file", {"path": "summary.txt"})),
    )

    (made,), content, (left,) = with_client(program, bundle(agent.file), str(tmp_path / "notes.md"))

    assert "The launch is on Friday." in json.dumps(agent.requests[0].body["input"])
    assert (made["filename"], made["bytes"], content) == ("summary.txt", 6, "Friday")
    assert (left["filename"], left["bytes"]) == ("notes.md", 24)


def test_client_tools_run_in_the_client(with_client, actor):
    async def program(client, agent):
        tools = {"weather": lambda call: f"Rain in {call.arguments['city']}"}
        chat = await client.sessions_chat(agent, tool_callables=tools)
        return (await chat.query("What is it like?")).text

    agent = actor(tools={"weather": WEATHER}).says(
        calls(call("weather", {"city": "Oslo"}), call("weather", {"city": "Lima"})),
        calls(call("weather", {"city": "Pune"})),
        "Wet.",
    )

    assert with_client(program, bundle(agent.file)) == "Wet."
    assert agent.requests[2].outputs == ["Rain in Oslo", "Rain in Lima", "Rain in Pune"]


async def answer_approvals(client, agent, verdict):
    from omnigent_client import StreamHooks

    asked = []
    hooks = StreamHooks(on_elicitation_request=lambda request: asked.append(request) or verdict)
    chat = await client.sessions_chat(agent, hooks=hooks)
    return (await chat.query("Go.")).text, asked


@pytest.mark.parametrize(
    ("phase", "verdict", "text", "outputs"),
    [
        ("tool_call", True, "Done.", ["3"]),
        ("tool_call", False, "", []),
        ("request", True, "Done.", ["3"]),
        ("request", False, "[Denied by policy: ", []),
    ],
)
def test_the_approval_hook_decides(with_client, actor, phase, verdict, text, outputs):
    agent = actor(tools={"add": function("add")}, policies={"gate": fixed("ask", phase)})
    agent.says(calls(call("add", {"a": 2})), "Done.")

    answer, (asked,) = with_client(answer_approvals, bundle(agent.file), verdict)

    assert (asked["message"], asked["phase"], asked["policy_name"]) == (
        "gate: Sure?",
        phase,
        "gate",
    )
    assert answer[:19] == text
    assert [output for request in agent.requests for output in request.outputs] == outputs


def test_a_child_is_seen_from_its_start_through_its_approval_to_its_result(with_client, actor):
    async def program(client, agent):
        from omnigent_client import StreamHooks

        heard, busy = [], []

        async def approve(request):
            busy.append(await chat.tree_busy())
            return True

        hooks = StreamHooks(
            on_sub_agent_spawned=heard.append,
            on_sub_agent_completed=heard.append,
            on_elicitation_request=approve,
        )
        chat = await client.sessions_chat(agent, hooks=hooks)
        message = {"role": "user", "content": [{"type": "input_text", "text": "Delegate."}]}
        async for event in chat.stream():
            if message:  # The first event says that the stream is live.
                await chat.post_event({"type": "message", "data": message})
                message = None
            if event.type == "session.status" and event.status == "idle":
                break
        rows = await client.sessions.child_sessions_tree(chat.session_id)
        return heard, [*busy, await chat.tree_busy()], rows

    adder = actor("adder", tools={"add": function("add")}).says(calls(call("add", {"a": 2})), "3")
    gate = fixed("ask", "tool_call", tools=["add"])
    lead = actor("lead", tools={"adder": adder}, policies={"gate": gate})
    lead.says(calls(send("adder", "Add.", "sum")), "Sent.", "It is three.")

    (spawned, completed), busy, (row,) = with_client(program, bundle(lead.file))

    assert spawned["sub_agents"][0]["response_id"] == row["id"]
    assert (completed["agent_name"], completed["status"]) == ("adder", "completed")
    assert completed["output_summary"] == row["last_message_preview"] == "3"
    assert (busy, row["title"], len(lead.requests)) == ([True, False], "adder:sum", 3)


def test_a_fork_goes_on_from_a_response(with_client, actor):
    async def program(client, session_id):
        from omnigent_client import SessionsChat

        items = (await client.sessions.list_items(session_id)).data
        fork = await client.sessions.fork(session_id, up_to_response_id=items[1]["response_id"])
        chat = SessionsChat(client.sessions, None, None, await client.sessions.get(fork["id"]))
        return fork["title"], (await chat.query("Three")).text

    agent = actor().says("1", "2", "3")
    session_id, _ = with_client(ask, bundle(agent.file), "One", "Two")

    assert with_client(program, session_id) == ["Fork of One", "3"]
    assert agent.requests[2].user_texts == ["One", "Three"]


def test_every_setting_shows_in_the_session_and_its_row(with_client, actor):
    async def program(client, agent):
        sessions = client.sessions
        new = await sessions.create(agent, reasoning_effort="low")
        await sessions.set_reasoning_effort(new.id, reasoning_effort="high")
        await sessions.set_model_override(new.id, model_override="other", silent=True)
        await sessions.set_external_session_id(new.id, external_session_id="theirs")
        await sessions.unbind_runner(new.id)
        changed = await sessions.set_archived(new.id, archived=True)
        return changed, await sessions.list(agent_id=new.agent_id, visibility="archived")

    changed, (row,) = with_client(program, bundle(actor().file))

    wanted = {"reasoning_effort": "high", "external_session_id": "theirs", "archived": True}
    assert {key: row[key] for key in wanted} == {key: changed[key] for key in wanted} == wanted
    assert changed["model_override"] == "other"


def test_a_failed_turn_ends_the_query_and_says_why(with_client, api, actor):
    agent = actor().says(Reply("Bad key", status=401), "Back.")

    session_id, answers = with_client(ask, bundle(agent.file), "Hi", "Again")

    assert answers == ["", "Back."]
    assert "Bad key" in Session(api, session_id).items("error")[0]["message"]


def test_each_refusal_is_the_exception_that_the_client_has_for_it(with_client, actor):
    async def program(client, agent):
        from omnigent_client import OmnigentError

        sessions, raised = client.sessions, []
        session = await sessions.create(agent)
        for attempt in (
            sessions.get("missing"),
            anext(sessions.stream("missing")),
            sessions.create(b"no archive"),
            sessions.bind_runner(session.id, runner_id="missing"),
            sessions.list_items(session.id, after="missing"),
            sessions.list(limit=0),
            client.query(model="missing", input="Hi"),
        ):
            try:
                await attempt
            except OmnigentError as error:
                raised.append((type(error).__name__, error.status_code, error.code))
        return raised

    assert with_client(program, bundle(actor().file)) == [
        ["OmnigentError", 404, "not_found"],
        ["OmnigentError", 404, "not_found"],
        ["InvalidInputError", 400, "invalid_input"],
        ["InvalidInputError", 400, "invalid_input"],
        ["StaleCursorError", 400, "stale_cursor"],
        ["OmnigentError", 422, ""],
        ["OmnigentError", 404, "model_not_found"],
    ]


def test_a_query_gets_the_agents_answer(with_client, api, actor):
    agent = actor().says("Hello.")
    name = ok(api.post("/v1/agents", files={"bundle": bundle(agent.file)}))["name"]

    async def program(client, name):
        return (await client.query(model=name, input="Hi")).text

    assert with_client(program, name) == "Hello."

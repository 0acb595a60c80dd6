"""Every agent is an MCP tool, for the official SDK's client and the real Claude Code."""

import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import anyio.from_thread
import httpx2
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult

from tests.support.agents import calls, function, task
from tests.support.api import Session, bundle, ok
from tests.support.claude_code import MODEL, claude_command, run_claude
from tests.support.model import Reply, call
from tests.support.policies import fixed
from tests.support.runs import team, upload
from tests.support.waiting import until

GO = {"input": "Go."}
BOTH_PROTOCOLS = pytest.mark.parametrize("protocol", ["auto", "legacy"])


@contextmanager
def connected(api, protocol="auto", answer=None):
    """Gives a function that calls a tool. `answer` plays the person who is shown a form."""

    async def elicit(context, params):
        use.forms.append(params)
        return await anyio.to_thread.run_sync(answer, params, abandon_on_cancel=True)

    async def on_progress(progress, total, message):
        use.progress.append(message)

    def use(tool, **arguments):
        return portal.call(partial(client.call_tool, tool, arguments, None, on_progress))

    names = ("Authorization", "X-Forwarded-Email")
    headers = {name: api.headers[name] for name in names if name in api.headers}
    http = httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60)
    target = streamable_http_client(f"{api.base_url}/mcp/agents", http_client=http)
    unopened = mcp.Client(target, mode=protocol, elicitation_callback=answer and elicit)
    with (
        anyio.from_thread.start_blocking_portal() as portal,
        portal.wrap_async_context_manager(unopened) as client,
    ):
        use.forms, use.progress = [], []
        use.tools = {tool.name: tool for tool in portal.call(client.list_tools).tools}
        yield use


def text(result):
    return result.content[0].text


def careful(actor):
    """Its one call needs an approval."""
    agent = actor(tools={"add": function("add")}, policies={"gate": fixed("ask", "tool_call")})
    return agent.says(calls(call("add", {"a": 1, "b": 41})), "Forty-two.")


def latest_run(api):
    return ok(api.get("/v1/runs"))["data"][0]


@pytest.mark.both_modes
@BOTH_PROTOCOLS
def test_a_tool_reports_progress_and_returns_the_final_answer(api, actor, protocol):
    lead, _ = team(actor, "Found.")
    name = upload(api, lead.says('{"n": 3}'))

    with connected(api, protocol) as use:
        first = use(f"ask_{name}", **GO)
        more = {
            "session_id": first.structured_content["session_id"],
            "files": [{"filename": "a.txt", "text": "The gate sticks."}],
            "output_schema": {"type": "object"},
        }
        second = use(f"ask_{name}", input="Count.", **more)

    assert "The lead." in use.tools[f"ask_{name}"].description
    assert (text(first), first.is_error) == ("All done.", False)
    assert first.structured_content["usage"]["total_tokens"] == 4 * 15
    assert "scout:scout-1: completed." in use.progress
    assert second.structured_content["output"] == {"n": 3}
    assert "All done." in lead.requests[-1].assistant_texts
    assert "The gate sticks." in lead.requests[-1].user_texts[-1]


@pytest.mark.both_modes
@BOTH_PROTOCOLS
def test_a_childs_approval_and_questions_become_elicitations(api, actor, protocol):
    clerk = actor(
        "clerk", tools={"ask": function("interview")}, policies={"gate": fixed("ask", "tool_call")}
    )
    clerk.keys["call"] = "task"
    clerk.says(calls(call("ask", {"questions": ["Who?", "Where?"]})), "Noted.")
    lead = actor("lead", tools={"clerk": clerk}).says(calls(task("clerk", "Ask.")), "Done.")
    name = upload(api, lead)

    def answer(form):
        content = dict.fromkeys(form.requested_schema["properties"], f"Not {form.message}")
        return ElicitResult(action="accept", content=content)

    with connected(api, protocol, answer) as use:
        assert text(use(f"ask_{name}", **GO)) == "Done."

    approval, *questions = (form.message for form in use.forms)
    assert '"Where?"' in approval
    assert questions == ["Who?", "Where?"]
    assert json.loads(clerk.requests[-1].outputs[-1]) == ["Not Who?", "Not Where?"]
    assert len(lead.requests) == 2


@BOTH_PROTOCOLS
@pytest.mark.parametrize("action", ["decline", "cancel"])
def test_a_call_that_is_not_approved_does_not_run(api, actor, protocol, action):
    name = upload(api, careful(actor))

    with connected(api, protocol, lambda form: ElicitResult(action=action)) as use:
        run = use(f"ask_{name}", **GO).structured_content

    (output,) = Session(api, run["session_id"]).items("function_call_output")
    assert "42" not in output["output"]
    assert len(use.forms) == 1


def test_a_call_goes_on_when_its_form_is_answered_in_the_browser(api, actor):
    name, ended = upload(api, careful(actor)), threading.Event()

    def answer_elsewhere(form):
        run = latest_run(api)
        Session(api, run["session_id"]).resolve(run["pending_elicitations"][0])
        ended.wait(60)
        return ElicitResult(action="decline")

    with connected(api, "legacy", answer_elsewhere) as use:
        result = use(f"ask_{name}", **GO)
        ended.set()

    assert text(result) == "Forty-two."


@BOTH_PROTOCOLS
def test_a_client_without_elicitation_gets_the_link(server, api, actor, protocol):
    name = upload(api, careful(actor))

    with connected(api, protocol) as use:
        waiting, run = use(f"ask_{name}", **GO), latest_run(api)
        (request,) = run["pending_elicitations"]
        Session(api, run["session_id"]).resolve(request)

        assert text(use("wait_for_run", run_id=run["id"])) == "Forty-two."
    assert server.url + request["params"]["url"] in text(waiting)
    assert (waiting.structured_content["status"], waiting.is_error) == ("needs_input", False)


def test_long_work_is_started_waited_for_and_cancelled(api, actor):
    may_answer = threading.Event()
    agent = actor().says(Reply("At last.", hold=may_answer), Reply("No.", hold=threading.Event()))
    name = upload(api, agent)

    with connected(api) as use:
        first = use("start_run", agent=name, **GO).structured_content["run_id"]
        assert "has not finished" in text(use("wait_for_run", run_id=first, seconds=0.05))
        may_answer.set()
        assert text(use("wait_for_run", run_id=first)) == "At last."

        second = use("start_run", agent=name, **GO).structured_content["run_id"]
        assert not use("cancel_run", run_id=second).is_error
        cancelled = use("wait_for_run", run_id=second)

    assert cancelled.is_error
    assert "ended as cancelled" in text(cancelled)


def test_a_user_has_only_their_own_agents_and_runs(api, actor, person):
    name = upload(api, actor().says("Mine."))
    run = ok(api.post("/v1/runs", json={"agent": name, "wait": 60} | GO))

    with connected(person()) as use:
        refused = [
            use(f"ask_{name}", **GO),
            use("start_run", agent=name, **GO),
            use("ask_demo", session_id=run["session_id"], **GO),
            use("wait_for_run", run_id=run["id"]),
            use("cancel_run", run_id=run["id"]),
        ]

    assert "ask_demo" in use.tools
    assert f"ask_{name}" not in use.tools
    assert all(each.is_error and each.structured_content is None for each in refused)


def test_bad_arguments_are_named_and_start_nothing(person):
    api = person()
    with connected(api) as use:
        for name, arguments in {
            "input": {},
            "wait": GO | {"wait": 5},
            "timeout": GO | {"timeout": -1},
            "files.0.data": GO | {"files": [{"filename": "a.txt", "data": "?"}]},
            "output_schema.type": GO | {"output_schema": {"type": "nothing"}},
        }.items():
            result = use("ask_demo", **arguments)
            assert result.is_error
            assert text(result).startswith(name)
    assert ok(api.get("/v1/sessions"))["data"] == []


def test_long_names_that_begin_alike_are_different_tools(actor, server):
    agents = {"n" * 127 + end: actor().says(end) for end in "ab"}
    with server.api() as api:
        for name, agent in agents.items():
            ok(api.post("/v1/agents", files={"bundle": bundle(agent.file | {"name": name})}))

        with connected(api) as use:
            names = [name for name in use.tools if name.startswith("ask_nnn")]
            assert [text(use(name, **GO)) for name in names] == ["a", "b"]
    assert {len(name) for name in names} == {44}


def test_a_silent_call_is_kept_alive_and_names_its_run_when_the_server_stops(own_server, actor):
    server = own_server(env={"OMNIGENT_HEARTBEAT_SECONDS": "0.2"}).start()
    agent = actor().always(Reply("Too late.", hold=(may_answer := threading.Event())))
    with server.api() as api:
        name = upload(api, agent)
        with connected(api) as new, connected(api, "legacy") as old, ThreadPoolExecutor() as pool:
            results = [pool.submit(use, f"ask_{name}", **GO) for use in (new, old)]
            until(lambda: all("The run goes on." in use.progress for use in (new, old)))
            runs = {run["id"] for run in ok(api.get("/v1/runs"))["data"]}
            pool.submit(server.stop, signal.SIGTERM)

            assert {each.result().structured_content["run_id"] for each in results} == runs
            may_answer.set()
    assert "Traceback" not in server.output


def test_claude_code_calls_a_team(locked_server, actor, model, tmp_path):
    """With the commands of call-a-team-over-mcp.md."""
    with locked_server.api() as api:
        name, gated = upload(api, team(actor, "Found.")[0]), upload(api, careful(actor))
    add = ["mcp", "add", "--transport", "http", "teams", f"{locked_server.url}/mcp/agents"]
    add += ["--header", f"Authorization: Bearer {locked_server.token}"]
    claude_command(model, tmp_path, *add, cwd=tmp_path).check_returncode()
    accept = {"hookSpecificOutput": {"hookEventName": "Elicitation", "action": "accept"}}
    person = {"type": "command", "command": f"echo '{json.dumps(accept)}'"}
    flags = ["--settings", json.dumps({"hooks": {"Elicitation": [{"hooks": [person]}]}})]
    asks = [calls(call(f"mcp__teams__ask_{each}", GO)) for each in (name, gated)]
    model.script(MODEL, *asks, "Both have answered.")

    done = run_claude(model, tmp_path, "Ask.", *flags, "--allowedTools", "mcp__teams", cwd=tmp_path)

    assert done.stdout.strip() == "Both have answered.", done.stderr
    first, second = model.requests(MODEL)[-1].outputs
    assert "All done." in first
    assert "Forty-two." in second

"""A turn on another agent's program is a turn like any other."""

import json
import threading
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support.agents import calls, function, send
from tests.support.api import bundle, ok
from tests.support.model import Reply, call
from tests.support.providers import add_provider, key_of, through
from tests.support.waiting import until

VENDORS = ["claude-sdk", "codex"]
every = pytest.mark.parametrize("kind", [*VENDORS, "claude-agent-acp"])
vendors = pytest.mark.parametrize("kind", VENDORS)


def tokens(session):
    return sum(used["total_tokens"] for used in session.get()["usage_by_model"].values())


def processes(server):
    return psutil.Process(server.web.popen.pid).children(recursive=True)


@pytest.mark.parametrize("kind", [*VENDORS, "claude-agent-acp", "codex-acp"])
def test_its_tools_and_ours_and_a_second_turn(api, server, model, program, kind):
    agent = program(kind, tools={"add": function("add")})
    agent.says(
        Reply("Writing it down.", [agent.shell("echo made > note.txt; cat note.txt")]),
        calls(agent.ours("add", {"a": 2, "b": 3})),
        Reply("It is five.", stall=(streamed := threading.Event())),
        "Still five.",
    )
    session = api.start(agent.file)
    with session.stream() as stream:
        session.send("What is 2 + 3?")
        until(lambda: stream.text.endswith("Writing it down.It is five."))
    streamed.set()
    session.settled()
    own, ours = session.items("function_call")
    assert "note.txt" in own["arguments"]
    assert ours["name"] == "add"
    assert [item["type"] for item in session.items()[-6:]] == [
        "message",
        *["function_call", "function_call_output"] * 2,
        "message",
    ]
    assert "made" in agent.requests[1].outputs[0]
    assert agent.requests[2].outputs[1].endswith("5")
    assert "You are the agent." in json.dumps(agent.requests[0].body)
    assert processes(server) == []

    assert session.ask("Sure?") == "Still five."
    assert len(agent.requests[3].outputs) == 2
    assert json.dumps(agent.requests[3].body).count("What is 2 + 3?") == 1
    if kind in VENDORS:  # The adapters also ask for titles, when they find the time.
        assert tokens(session) == 15 * len(model.requests(agent.model_name)) == 60


@every
def test_it_sees_no_secret_and_has_no_network(api, server, program, kind):
    agent = program(kind)
    reach = f"(echo > /dev/tcp/127.0.0.1/{server.port}) 2>&1; ls {server.data}/token"
    agent.says(calls(agent.shell(f"env; bash -c '{reach}'")))
    api.start(agent.file).ask("Look around.")

    (seen,) = agent.requests[1].outputs
    key = agent.executor["auth"]["api_key"]
    assert "HOME=" in seen
    assert "hunter2" not in seen
    assert key not in seen
    assert "Connection refused" in seen
    assert "No such file" in seen
    assert key in str(agent.requests[0].headers)


@vendors
def test_without_a_sandbox_the_environment_is_still_scrubbed(api, program, kind):
    agent = program(kind, os_env={"sandbox": {"type": "none"}})
    agent.says(calls(agent.shell("env")))
    api.start(agent.file).ask("Look around.")
    (seen,) = agent.requests[1].outputs
    assert "HOME=" in seen
    assert "hunter2" not in seen


@every
def test_an_interrupt_ends_it_and_the_conversation_goes_on(api, server, program, kind):
    agent = program(kind)
    agent.says(calls(agent.shell("touch began; sleep 600")), Reply(hold=threading.Event()), "Here.")
    session = api.start(agent.file)

    session.send("The word is heron.")
    until(lambda: any(process.name() == "sleep" for process in processes(server)))
    sleeping = processes(server)
    session.event("interrupt")
    until(lambda: not any(process.is_running() for process in sleeping))

    session.send("Think hard.")
    until(lambda: len(agent.requests) == 2)
    session.event("interrupt")
    assert agent.requests[1].dropped.wait(30)

    assert session.ask("Hello?") == "Here."
    assert all(text in json.dumps(agent.requests[2].body) for text in ("heron", "Think hard."))


@every
def test_it_is_a_parent(api, actor, program, kind):
    scout = actor("scout").says("The bridge is out.")
    lead = program(kind, "lead", tools={"scout": scout})
    sending = lead.ours("sys_session_send", json.loads(send("scout", "Look.", "north").arguments))
    lead.says(calls(sending), "Sent.", "Take the ferry.")
    assert api.start(lead.file).ask("Which way?") == "Take the ferry."
    assert "The bridge is out." in "".join(lead.requests[2].user_texts)


@pytest.mark.long
def test_conversations_outlive_a_crash(server, api, program):
    agents = [program(kind) for kind in (*VENDORS, "claude-agent-acp")]
    sessions = []
    for agent in agents:
        counted = calls(agent.shell("echo ran >> count"))
        agent.says("Noted.", counted, Reply(hold=threading.Event()), "Heron.")
        sessions.append(api.start(agent.file))
        sessions[-1].ask("The word is heron.")
        sessions[-1].send("Which word?")
    until(lambda: all(len(agent.requests) == 3 for agent in agents))
    running = processes(server)

    server.restart()

    until(lambda: not any(p.is_running() and p.status() != "zombie" for p in running))
    for agent, session in zip(agents, sessions, strict=True):
        session.settled()
        assert session.texts("assistant") == ["Noted.", "Heron."]
        assert len(session.items("function_call")) == 1
        assert agent.requests[3].assistant_texts[0] == "Noted."


@vendors
def test_a_fork_is_sent_the_history(api, program, kind):
    agent = program(kind).says("Noted.", "Heron.")
    session = api.start(agent.file)
    session.ask("The word is heron.")
    fork = type(session)(api, session.post("/fork", {}).json()["id"])
    assert fork.ask("Which word?") == "Heron."
    told = "".join(agent.requests[1].user_texts)
    assert "<user>The word is heron.</user>\n<assistant>Noted.</assistant>" in told


@vendors
def test_a_transient_error_is_retried_and_a_permanent_one_is_named(api, program, kind):
    agent = program(kind)
    key = agent.executor["auth"]["api_key"]
    agent.says(Reply(status=500), "Fine.", Reply(f"Bad key {key}", status=401))
    session = api.start(agent.file)
    assert session.ask("Hi") == "Fine."
    session.send("Again")
    error = session.settled("failed")["last_task_error"]
    assert error["code"] == "authentication_failed"
    assert "Bad key [key]" in error["message"]


def test_claudes_own_helper_is_seen_and_counted(api, program):
    agent = program("claude-sdk")
    helper = call("Agent", {"description": "Look", "prompt": "Look around."})
    agent.says(calls(helper), calls(agent.shell("echo inner")), "Helper's report.", "Done.")
    session = api.start(agent.file)
    session.ask("Go")
    assert session.texts("assistant") == ["Done."]
    assert [item["name"] for item in session.items("function_call")] == ["Agent", "Bash"]
    assert "Helper's report." in json.dumps(session.items("native_tool"))
    assert tokens(session) == 60


def test_codex_runs_commands_side_by_side(api, program):
    agent = program("codex")
    agent.says(calls(agent.shell("echo one"), agent.shell("echo two")), "Both.")
    session = api.start(agent.file)
    assert session.ask("Go") == "Both."
    assert [output.split()[-1] for output in agent.requests[1].outputs] == ["one", "two"]


@pytest.mark.parametrize(
    ("command", "code", "words"),
    [
        (["no-such-agent"], "harness_not_configured", "npm install"),
        (["sh", "-c", "echo out of order >&2"], "harness_failed", "out of order"),
    ],
)
def test_an_acp_agent_that_does_not_start(api, actor, bubblewrap, command, code, words):
    session = api.start(actor(executor={"harness": "acp", "command": command}).file)
    session.send("Hi")
    error = session.settled("failed")["last_task_error"]
    assert error["code"] == code
    assert words in error["message"]


@every
def test_a_changed_prompt_reaches_a_resumed_conversation(api, program, kind):
    agent = program(kind)
    session = api.start(agent.file)
    session.ask("Hi")
    edited = {"bundle": ("agent.tar.gz", bundle(agent.file | {"prompt": "Speak Latin."}))}
    ok(api.put(f"{session.path}/agent", files=edited))
    session.ask("Again")
    assert "Speak Latin." in json.dumps(agent.requests[1].body)
    assert agent.requests[1].assistant_texts == ["Nothing more."]


def test_turns_leave_no_pipe_or_socket_open(api, server, program):
    def held():
        with suppress(FileNotFoundError):
            links = [
                str(path.readlink()) for path in Path(f"/proc/{server.web.popen.pid}/fd").iterdir()
            ]
            return sum(link.startswith(("pipe:", "socket:")) for link in links)
        return held()

    api.get("/health")
    before = held()
    for kind in (*VENDORS, "claude-agent-acp"):
        agent = program(kind)
        api.start(agent.says(calls(agent.shell("true"))).file).ask("Go")
    until(lambda: held() <= before)


@pytest.mark.parametrize("kind", [*VENDORS, "claude-agent-acp", "codex-acp"])
def test_its_own_tools_report_how_they_ended(api, program, kind):
    agent = program(kind)
    agent.says(*(calls(agent.shell(f"touch note; echo Error; exit {code}")) for code in (0, 3)))
    session = api.start(agent.file)
    session.ask("Go.")
    assert session.call_outcomes() == ["completed", "failed"]


def test_codex_on_a_newer_model_has_web_search_and_no_sub_agents_of_its_own(api, model, program):
    agent = program("codex", executor={"model": "gpt-5.6-sol"}, tools={"builtins": ["web_search"]})

    api.start(agent.file).ask("Hello.")

    sent = json.dumps(model.requests("gpt-5.6-sol")[0].body)
    assert "search_query" in sent
    assert '"spawn_agent"' not in sent


def test_a_cap_stops_the_requests_that_a_program_makes_by_itself(api, program):
    agent = program("claude-sdk", executor={"price": {"input": 1000, "output": 0}})
    # The program answers a call of an unknown tool itself, and asks the model again.
    agent.says(*[calls(call("NoSuchTool", {}))] * 10)
    limits = "/v1/users/local/limits"
    (quota,) = ok(api.put(limits, json={"max_cost_usd_per_day": 10**6}))["quotas"]
    ok(api.put(limits, json={"max_cost_usd_per_day": quota["used"] + 0.025}))
    session = api.start(agent.file)
    try:
        session.send("Go.")
        session.wait(lambda now: now["outcome"] == "over_budget")
        assert len(agent.requests) <= 3
        assert session.get()["total_cost_usd"] >= 0.025
    finally:
        agent.replies.clear()
        ok(api.put(limits, json={}))
    session.settled()
    assert session.texts("assistant")[-1] == "Nothing more."


@pytest.mark.parametrize(("kind", "wire"), [("claude-sdk", "anthropic"), ("codex", "responses")])
def test_a_program_keeps_its_tools_on_the_servers_key(api, model, program, kind, wire):
    agent = program(kind, executor=through(add_provider(api, model, api=wire)))
    agent.says(calls(agent.shell("echo $((6 * 7))")), "Done.")
    session = api.start(agent.file)

    assert session.ask("Go.") == "Done."

    assert "42" in session.outputs()[0]
    assert key_of(agent.requests[0]).startswith("key-of-")

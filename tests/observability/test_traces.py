"""A tree is one OpenTelemetry trace."""

import json
import secrets
import signal
import threading

import pytest

from tests.support import runs
from tests.support.agents import calls, function, task
from tests.support.api import message, ok
from tests.support.collector import Collector, outline
from tests.support.model import Reply, call
from tests.support.policies import OWN
from tests.support.servers import Server
from tests.support.waiting import until

CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


@pytest.fixture(scope="module")
def collector():
    with Collector() as collector:
        yield collector


def exporting_to(collector, **more):
    return {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "20", **more}


def serve(tmp_path_factory, env):
    server = Server(tmp_path_factory.mktemp("traced"), env=env)
    try:
        with server.start().api() as api:
            yield api
    finally:
        server.close()
    assert "Traceback" not in server.output, server.output


@pytest.fixture(scope="module")
def traced(tmp_path_factory, collector):
    env = exporting_to(collector, OTEL_EXPORTER_OTLP_HEADERS="x-team=blue")
    yield from serve(tmp_path_factory, env)


@pytest.fixture(scope="module")
def capturing(tmp_path_factory, collector):
    env = exporting_to(collector, OTEL_SERVICE_NAME="agents", **{CAPTURE: "True"})
    yield from serve(tmp_path_factory, env)


def new_traceparent(flags="01"):
    return f"00-{secrets.token_hex(16)}-{secrets.token_hex(8)}-{flags}"


def send(api, session, traceparent):
    headers = {"traceparent": traceparent}
    ok(api.post(f"/v1/sessions/{session.id}/events", json=message("Go."), headers=headers))


def named(spans, name):
    return [span for span in spans if span.name.startswith(name)]


def test_a_team_is_one_trace_without_content(traced, collector, actor):
    scout = actor("scout", call="task", tools={"echo": function("echo")})
    scout.says(calls(call("echo", {"text": "private"}, "call_echo")), "A private answer.")
    lead = actor("lead", tools={"scout": scout}, prompt="A private prompt.")
    lead.says(calls(task("scout", "A private task.")), Reply("Done.", usage=(70, 9), cached=30))

    run = runs.finished(traced, runs.start(traced, lead, input="A private input."))

    spans = collector.trace_of(run["session_id"], 8)
    assert outline(spans).splitlines() == [
        "invoke_agent lead",
        f"  chat {lead.model_name}",
        "  execute_tool task_scout",
        "    invoke_agent scout",
        f"      chat {scout.model_name}",
        "      execute_tool echo",
        f"      chat {scout.model_name}",
        f"  chat {lead.model_name}",
    ]
    top, last = spans[0], spans[-1]
    assert top.parent == ""
    assert top.resource["service.name"] == "omnigent"
    assert top.attributes["omnigent.run.id"] == run["id"]
    assert all(top.start <= span.start <= span.end <= top.end for span in spans)
    assert all(span.name.split()[0] == span.attributes["gen_ai.operation.name"] for span in spans)
    assert not any(span.failed for span in spans)
    assert last.attributes.items() >= {
        ("gen_ai.provider.name", "127.0.0.1"),
        ("gen_ai.request.model", lead.model_name),
        ("gen_ai.usage.input_tokens", 70),
        ("gen_ai.usage.output_tokens", 9),
        ("gen_ai.usage.cache_read.input_tokens", 30),
    }
    assert spans[1].attributes["gen_ai.response.finish_reasons"] == ["tool_call"]
    assert named(spans, "execute_tool echo")[0].attributes["gen_ai.tool.call.id"] == "call_echo"
    assert collector.requests[-1].headers["x-team"] == "blue"
    assert not any(b"private" in request.body for request in collector.requests)


def test_later_turns_and_background_calls_stay_under_the_first_span(traced, collector, actor):
    agent = actor(tools={"add": function("add")})
    agent.says("Hello.", calls(call("sys_call_async", {"tool": "add", "args": '{"a": 2}'})), "Ok.")
    session = traced.start(agent.file)

    session.ask("Hi.")
    session.ask("Add.")

    assert outline(collector.trace_of(session.id, 7)).splitlines() == [
        "invoke_agent agent",
        f"  chat {agent.model_name}",
        "  invoke_agent agent",
        f"    chat {agent.model_name}",
        "    execute_tool sys_call_async",
        "      execute_tool add",
        f"    chat {agent.model_name}",
    ]


def test_failures_have_an_error_type_and_no_message(traced, collector, actor):
    agent = actor(tools={"explode": function("explode")})
    agent.says(Reply(status=500), calls(call("explode")), Reply("Hush.", status=401))

    run = runs.finished(traced, runs.start(traced, agent))

    spans = collector.trace_of(run["session_id"], 5)
    code = run["error"]["code"]
    errors = [span.attributes.get("error.type") for span in spans]
    assert errors == [code, "provider_error", None, "failed", code]
    assert [span.failed for span in spans] == [True, True, False, True, True]
    assert not any(b"Hush" in request.body for request in collector.requests)


def test_an_interrupt_ends_every_open_span(traced, collector, actor):
    scout = actor("scout", call="task").says(Reply("Never.", hold=threading.Event()))
    session = traced.start(actor(tools={"scout": scout}).says(calls(task("scout", "Go."))).file)
    session.send("Go.")
    scout.wait()

    session.event("interrupt")

    outcomes = [span.attributes["omnigent.outcome"] for span in collector.trace_of(session.id, 5)]
    assert outcomes == ["cancelled", "completed", "cancelled", "cancelled", "cancelled"]


def test_each_caller_that_wakes_a_tree_is_continued(traced, collector, actor):
    release = threading.Event()
    agent = actor().says(Reply("One.", hold=release), "Two.", "Three.")
    session = traced.start(agent.file)
    first, while_busy, later = (new_traceparent() for _ in range(3))

    send(traced, session, first)
    agent.wait()
    send(traced, session, while_busy)
    release.set()
    agent.wait(2)
    session.settled()
    send(traced, session, later)

    turns = named(collector.trace_of(session.id, 6), "invoke_agent")
    assert [f"00-{span.trace}-{span.parent}-01" for span in turns] == [first, first, later]


@pytest.mark.parametrize("header", ["nonsense", f"00-{'0' * 32}-{'1' * 16}-01"])
def test_a_malformed_traceparent_is_ignored(traced, collector, actor, header):
    session = traced.start(actor().says("Hello.").file)

    send(traced, session, header)

    assert collector.trace_of(session.id, 2)[0].parent == ""


def test_a_caller_that_does_not_sample_gets_no_spans(traced, collector, actor):
    session = traced.start(actor().says("One.", "Two.").file)
    sampled = new_traceparent()

    send(traced, session, new_traceparent("00"))
    session.settled()
    send(traced, session, sampled)

    assert {span.trace for span in collector.trace_of(session.id, 2)} == {sampled[3:35]}


@pytest.mark.parametrize("route", ["/v1/runs", "/v1/chat/completions", "/mcp/agents"])
def test_every_way_to_run_an_agent_continues_the_caller(traced, collector, actor, route):
    name, traceparent = runs.upload(traced, actor().says("Hello.")), new_traceparent()
    params = {"name": f"ask_{name}", "arguments": {"input": "Go."}}
    body = {
        "/v1/runs": {"agent": name, "input": "Go."},
        "/v1/chat/completions": {"model": name, "messages": [{"role": "user", "content": "Go."}]},
        "/mcp/agents": {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params},
    }[route]
    headers = {"traceparent": traceparent, "Accept": "application/json, text/event-stream"}

    traced.post(route, json=body, headers=headers).raise_for_status()

    (span,) = until(lambda: named(collector.spans, f"invoke_agent {name}"))
    assert f"00-{span.trace}-{span.parent}-01" == traceparent


def test_content_is_sent_on_request_masked_and_cut(capturing, collector, actor):
    key = "sk-" + "a1" * 15
    agent = actor(tools={"count": function("count_to")})
    agent.says(calls(call("count", {"last": 9000}, "call_1")), "Blåbær.")
    session = capturing.start(agent.file)

    session.ask(f"Use {key}")

    turn, first, tool, last = (span.attributes for span in collector.trace_of(session.id, 4))
    asked = [{"role": "user", "parts": [{"type": "text", "content": "Use ********"}]}]
    answer = {"role": "assistant", "parts": [{"type": "text", "content": "Blåbær."}]}
    assert json.loads(turn["gen_ai.input.messages"]) == asked
    assert json.loads(first["gen_ai.input.messages"]) == asked
    assert "You are the agent." in json.loads(first["gen_ai.system_instructions"])[0]["content"]
    assert json.loads(first["gen_ai.output.messages"])[0]["parts"][0]["id"] == "call_1"
    assert json.loads(tool["gen_ai.tool.call.arguments"]) == {"last": 9000}
    assert tool["gen_ai.tool.call.result"][16_000:] == "...[truncated]"
    assert [each["role"] for each in json.loads(last["gen_ai.input.messages"])] == ["tool"]
    for span in (turn, last):
        assert json.loads(span["gen_ai.output.messages"]) == [answer | {"finish_reason": "stop"}]
    assert collector.trace_of(session.id, 4)[0].resource["service.name"] == "agents"
    assert not any(key.encode() in request.body for request in collector.requests)


@pytest.mark.parametrize("as_run", [False, True])
def test_what_a_policy_removes_is_not_sent(capturing, collector, actor, as_run):
    agent = actor(policies={"redact": {"handler": OWN + "redact"}}).says("The secret answer.")

    if as_run:
        session_id = runs.start(capturing, agent, input="A secret question.")["session_id"]
    else:
        session = capturing.start(agent.file)
        session.ask("A secret question.")
        session_id = session.id

    sent = str([span.attributes for span in collector.trace_of(session_id, 2)])
    assert "A *** question." in sent
    assert "The *** answer." in sent
    assert "secret" not in sent


@pytest.mark.both_modes
def test_a_trace_goes_on_after_a_crash(own_server, collector, actor, tmp_path):
    server = own_server(env=exporting_to(collector, OMNIGENT_LEASE_SECONDS="2")).start()
    marks, traceparent = tmp_path / "marks", new_traceparent()
    scout = actor("scout", call="task", tools={"tally": function("tally")})
    scout.says(calls(call("tally", {"path": str(marks), "until_exists": f"{marks}.no"})), "Lost.")
    lead = actor("lead", tools={"scout": scout}).says(calls(task("scout", "Go.")), "Done.")
    with server.api() as api:
        session = api.start(lead.file)
        send(api, session, traceparent)
    until(marks.exists)
    collector.trace_of(session.id, 2)

    server.restart()

    spans = collector.trace_of(session.id, 8)
    depths = [(len(line) - len(line.lstrip())) // 2 for line in outline(spans).splitlines()]
    assert depths == [0, 1, 1, 2, 3, 3, 3, 1]
    assert {span.trace for span in spans} == {traceparent[3:35]}
    assert named(spans, "execute_tool tally")[0].attributes["error.type"] == "unknown"


def test_a_collector_that_hangs_holds_up_neither_turns_nor_a_stop(own_server, actor):
    with Collector() as collector:
        collector.answering.clear()
        env = exporting_to(
            collector,
            OTEL_EXPORTER_OTLP_TIMEOUT="600000",
            OTEL_EXPORTER_OTLP_HEADERS="Bearer hunter2",  # Malformed.
            OTEL_BSP_MAX_QUEUE_SIZE="2",
            OTEL_BSP_MAX_EXPORT_BATCH_SIZE="1",
        )
        server = own_server(env=env).start()
        with server.api() as api:
            session = api.start(actor().always("Hello.").file)
            session.ask("Hi.")
            until(lambda: collector.requests)

            for _ in range(3):
                session.ask("Again.")

            assert session.texts("assistant") == ["Hello."] * 4
        assert server.stop(signal.SIGTERM) == [0]
        assert len(collector.requests) == 1
        assert "hunter2" not in server.output


def test_a_stopping_server_sends_what_is_queued(own_server, collector, actor):
    server = own_server(env=exporting_to(collector, OTEL_BSP_SCHEDULE_DELAY="600000")).start()
    with server.api() as api:
        session = api.start(actor().says("Hello.").file)
        session.ask("Hi.")

    server.stop(signal.SIGTERM)

    assert len(collector.trace_of(session.id, 2)) == 2


@pytest.mark.parametrize("protocol", [None, "grpc"])
def test_nothing_is_imported_when_traces_are_off(own_server, collector, actor, protocol):
    env = exporting_to(collector, OTEL_EXPORTER_OTLP_PROTOCOL=protocol) if protocol else {}
    server = own_server(env=env | {"PYTHONPROFILEIMPORTTIME": "1"}).start()
    with server.api() as api:
        session = api.start(actor().says("Hello.").file)
        send(api, session, new_traceparent())
        session.settled()

    assert "runners.request_log" in server.output
    assert "opentelemetry" not in server.output
    assert "observability.traces" not in server.output
    assert ("Traces are off" in server.output) == bool(protocol)

import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from omnigent.core.abort import Abort, Aborted
from runners.harnesses.base import Message, ModelError, ToolCall, ToolOutput
from runners.harnesses.registry import available
from sessions_app.agents.spec import Executor, Retry
from tests.support.asking import Heard, ask, executor, user
from tests.support.model import Reply


def failure_of(*args, **fields):
    with pytest.raises(ModelError) as caught:
        ask(*args, **fields)
    return caught.value


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (Reply(status=429), "rate_limit_exceeded"),
        (Reply(status=529), "provider_error"),
        (Reply(status=409), "provider_error"),
        (Reply(status=524), "provider_error"),
        (Reply(status=400, headers={"x-should-retry": "true"}), "invalid_request"),
        (Reply("half an", cut=True), "connection_error"),
        (Reply(events=['data: {"type": "ping"}\n\n']), "connection_error"),
        (Reply(events=['data: {"cut in the mid']), "connection_error"),
        (Reply(events=[{"type": "error", "error": {"type": "overloaded"}}]), "provider_error"),
    ],
)
def test_a_transient_error_is_retried(model, wire, reply, code):
    model.script("m", reply, "whole")
    answer = ask(executor(wire, model.url), heard=(heard := Heard()))
    assert answer.output[0].text == "whole"
    assert heard.texts == ["whole"]
    assert [retry[3] for retry in heard.retries] == [code]


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (Reply(status=400), "invalid_request"),
        (Reply(status=500, headers={"x-should-retry": "false"}), "provider_error"),
        (Reply(events=[{"error": {"code": "bio_policy"}}]), "invalid_request"),
        (Reply(events=[{"error": {"code": "data_residency_mismatch"}}]), "invalid_request"),
        (Reply("Invalid `signature` in `thinking` block", status=400), "invalid_request"),
        (Reply(status=401), "authentication_failed"),
        (Reply(status=404), "model_not_found"),
        (Reply(status=429, code="insufficient_quota"), "insufficient_quota"),
        (Reply("Your credit balance is too low", status=400), "insufficient_quota"),
        (Reply(status=429, headers={"Retry-After": 86400}), "rate_limit_exceeded"),
        (Reply(status=400, code="context_length_exceeded"), "context_length_exceeded"),
        (Reply("prompt is too long: 9 tokens > 8", status=400), "context_length_exceeded"),
        (Reply("exceeds the available context size", status=500), "context_length_exceeded"),
        (Reply(events=[{"error": {"code": "context_length_exceeded"}}]), "context_length_exceeded"),
        (Reply("<html>", headers={"Content-Type": "text/html"}), "invalid_response"),
    ],
)
def test_a_permanent_error_is_not_retried(model, wire, reply, code):
    model.script("m", reply)
    assert failure_of(executor(wire, model.url)).code == code
    assert len(model.requests("m")) == 1


def test_delays_double_up_to_a_cap_unless_the_provider_names_one(model):
    named = Reply(status=429, headers={"Retry-After": "0.02"})
    dated = Reply(status=429, headers={"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"})
    model.script("m", *[Reply(status=500)] * 3, named, dated, Reply("last", status=503))
    retry = Retry(max_retries=5, backoff_base_s=0.001, backoff_max_s=0.003, jitter=False)
    error = failure_of(executor("responses", model.url, retry=retry), heard=(heard := Heard()))
    assert [delay for _, _, delay, _ in heard.retries] == [0.001, 0.002, 0.003, 0.02, 0]
    assert "503 for the model 'm': last." in error.message


def test_fallbacks_follow_the_retries(model):
    model.always("m", Reply(status=500))
    model.script("second", Reply(status=404))
    answer = ask(executor("responses", model.url, fallback_models=("second", "third")))
    assert answer.usage.model == "third"
    assert [len(model.requests(name)) for name in ("m", "second", "third")] == [3, 1, 1]


def test_a_history_that_is_too_long_gets_no_fallback(model):
    model.script("m", Reply(status=400, code="context_length_exceeded"))
    error = failure_of(executor("responses", model.url, fallback_models=("second",)))
    assert error.code == "context_length_exceeded"


def test_a_server_that_is_down(wire):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        error = failure_of(executor(wire, f"http://127.0.0.1:{unheard.getsockname()[1]}/v1"))
    assert error.code == "connection_error"
    assert "refused" in error.message


def test_a_silent_server_times_out(model):
    model.script("m", Reply(hold=threading.Event()))
    retry = Retry(max_retries=0, timeout_per_request_s=0.05)
    assert failure_of(executor("responses", model.url, retry=retry)).code == "timeout"


def test_an_echoed_key_is_removed(model, wire):
    model.script("m", Reply("Bad key: hunter2-secret, or hunt****cret.", status=401))
    error = failure_of(executor(wire, model.url, api_key="hunter2-secret"))
    assert "Bad key: [key], or [key]." in error.message


@pytest.mark.parametrize("when", ["hold", "stall"])
def test_an_abort_closes_the_request(model, wire, when):
    model.script("m", "warm", Reply("Once upon", **{when: threading.Event()}))
    ask(executor(wire, model.url))
    heard, speaking = Heard(), threading.Event()
    heard.text = lambda delta: speaking.set()
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(ask, executor(wire, model.url), heard=heard, abort=(abort := Abort()))
        asked = model.wait("m", 2)[1]
        assert when == "hold" or speaking.wait(30)
        abort.trigger()
        assert isinstance(asking.exception(30), Aborted)
    assert asked.dropped.wait(30)
    assert len(model.requests("m")) == 2


def test_an_abort_ends_the_wait_for_a_retry(model):
    model.script("m", Reply(status=429, headers={"Retry-After": 500}))
    heard, abort = Heard(), Abort()
    heard.retrying = lambda *details: abort.trigger()
    with pytest.raises(Aborted):
        ask(executor("responses", model.url), heard=heard, abort=abort)


def test_calls_do_not_queue_for_a_connection(model):
    model.always("m", Reply("ok", hold=(release := threading.Event())))
    with ThreadPoolExecutor(200) as pool:
        answers = [pool.submit(ask, executor("responses", model.url)) for _ in range(200)]
        model.wait("m", 200)
        release.set()
    assert {answer.result().output[0].text for answer in answers} == {"ok"}


def test_a_harness_that_cannot_run():
    error = failure_of(Executor(harness="cursor", model="m"))
    assert error.code == "harness_not_configured"
    assert "openai-agents" in error.message


@pytest.mark.parametrize(
    "history",
    [
        [ToolCall("a", "f", "{}")],
        [ToolCall("a", "f", "{}"), user("early"), ToolOutput("a", "")],
        [ToolOutput("a", "")],
        [ToolCall("a", "f", "{}"), ToolOutput("a", "")] * 2,
        [ToolCall("a", "f", "[]"), ToolOutput("a", "")],
    ],
)
def test_the_scripted_model_refuses_what_a_provider_would(model, wire, history):
    error = failure_of(executor(wire, model.url), user("Hi"), Message("assistant", ["x"]), *history)
    assert error.code == "invalid_request"
    assert len(model.rejected) == 1


@pytest.mark.parametrize(
    ("harness", "package", "extra"),
    [
        ("claude-sdk", "claude_agent_sdk", "claude-agent-sdk"),
        ("codex", "codex_cli_bin", "openai-codex"),
    ],
)
def test_a_missing_extra_names_its_install_command(monkeypatch, harness, package, extra):
    monkeypatch.setitem(sys.modules, package, None)
    error = failure_of(Executor(harness=harness))
    assert error.code == "harness_not_configured"
    assert harness not in available()
    assert f"pip install {extra}" in error.message

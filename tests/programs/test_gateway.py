"""The gateway bills every request, and gives the key only to its own vendor, in its own header."""

import json
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from omnigent.core.abort import Abort
from runners.harnesses.base import Request
from runners.harnesses.programs.events import ModelRequested
from runners.harnesses.programs.gateway import Gateway
from sessions_app.providers.resolved import ResolvedExecutor
from tests.support.model import Reply, call

KEY = "the-real-key"
BODY = {"model": "m", "max_tokens": 10, "stream": True}
PRICE = {"input": 1, "output": 1}


@pytest.fixture
def send(model):
    """Sends one request as Claude Code would. Gives the response and the gateway's reports."""

    def run(path="/v1/messages", header="", hang_up=False, text="Hi", more=(), **keys):
        reports = []

        def post(event):
            event.go.set() if isinstance(event, ModelRequested) else reports.append(event)

        keys = {"harness": "claude-sdk", "base_url": model.url, "price": PRICE} | keys
        executor = ResolvedExecutor(model="m", api_key=KEY, **keys)
        gateway = Gateway(Request(executor, "", [], web_search=True, trusted=True), post, Abort())
        key = "input" if path == "/v1/responses" else "messages"
        body = json.dumps(BODY | {key: [{"role": "user", "content": text}]} | dict(more))
        header = header.format(token=gateway.token)
        head = f"POST {path} HTTP/1.1\r\nx-api-key: {gateway.token}\r\n{header}"
        program, served = socket.socketpair()
        with program, served:
            program.sendall(f"{head}content-length: {len(body)}\r\n\r\n{body}".encode())
            if hang_up:
                program.close()
            gateway.serve(served)
            return b"" if hang_up else program.recv(2**16), reports

    return run


def test_a_program_that_hangs_up_is_billed_for_the_whole_answer(model, send):
    model.script("m", Reply("All of it.", usage=(1000, 200)))

    _, (report,) = send(hang_up=True)

    assert (report.usage.input_tokens, report.usage.output_tokens) == (1000, 200)


def test_a_stream_that_breaks_is_billed_for_what_it_reported(model, send):
    model.script("m", Reply("Half", usage=(1000, 200), cut=True))

    _, (report,) = send()

    assert report.failure.code == "connection_error"
    assert report.usage.input_tokens == 1000


def test_another_vendors_api_is_not_offered(model, send):
    response, reports = send("/v1/chat/completions")

    assert response.startswith(b"HTTP/1.1 404")
    assert (reports, model.requests("m")) == ([], [])


def test_the_key_is_not_put_inside_other_text(model, send):
    send(header="authorization: x{token}x\r\n")

    (asked,) = model.requests("m")
    assert asked.headers["Authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize("path", ["/v1/messages", "/v1/responses", "/v1/chat/completions"])
def test_an_answer_with_no_usage_is_estimated_with_its_arguments(model, send, path):
    model.script("m", Reply(calls=[call("write", {"text": "four" * 1000})], usage=(0, 0)))

    _, (report,) = send(path, harness="acp", text="word " * 4000)

    assert report.usage.estimated
    assert report.usage.input_tokens == pytest.approx(5000, abs=50)
    assert report.usage.output_tokens == pytest.approx(1000, abs=20)
    assert report.usage.cost_usd == pytest.approx(0.006, rel=0.02)


def test_a_stream_that_breaks_is_billed_for_the_arguments_so_far(model, send):
    opening = {"type": "message_start", "message": {"usage": {"input_tokens": 700}}}
    block = {"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use"}}
    piece = {"type": "content_block_delta", "index": 0, "delta": {"partial_json": "four" * 100}}
    model.script("m", Reply(events=[opening, block, piece, piece], cut=True))

    _, (report,) = send()

    assert (report.usage.input_tokens, report.usage.output_tokens) == (700, 200)


def test_an_encoded_file_is_not_estimated_as_text(model, send):
    model.script("m", Reply("A cat.", usage=(0, 0)))

    _, (report,) = send(text="data:image/png;base64," + "iVBO/w+K" * 10_000)

    assert report.usage.input_tokens == pytest.approx(1600, abs=50)


def test_a_refused_request_costs_nothing(model, send):
    model.script("m", Reply("Busy.", status=529))

    _, (report,) = send()

    assert report.failure.status == 529
    assert report.usage is None


@contextmanager
def provider_that_answers(answer):
    """Gives the address of a provider that answers one request with plain JSON."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as provider:
        threading.Thread(target=provider.handle_request).start()
        yield f"http://127.0.0.1:{provider.server_port}/v1"


@pytest.mark.parametrize("name", ["gpt-5.4", "gpt-5.3-codex", "unlisted"])
@pytest.mark.parametrize("price", [None, PRICE])
def test_a_search_by_codex_is_billed(send, name, price):
    with provider_that_answers({"output": "Found."}) as url:
        keys = {"harness": "codex", "base_url": url, "price": price}

        _, (report,) = send("/v1/alpha/search", more={"model": name}, **keys)

    assert report.usage.cost_usd == pytest.approx(0.01)  # $10 for a thousand.


def test_searches_in_an_answer_that_is_not_streamed_are_billed(send):
    answer = {"output": [{"type": "web_search_call"}] * 3, "usage": {"input_tokens": 1000}}
    with provider_that_answers(answer) as url:
        _, (report,) = send("/v1/responses", more={"stream": False}, harness="codex", base_url=url)

    assert report.usage.cost_usd == pytest.approx(0.001 + 0.03)


DEARER = {"service_tier": "priority", "speed": "fast", "inference_geo": "us", "models": ["dear"]}


def test_the_servers_key_pays_for_no_option_that_changes_the_price(model, send):
    send(more=DEARER | {"temperature": 0})

    (asked,) = model.requests("m")
    assert asked.body.keys() == {*BODY, "messages", "temperature"}


def test_an_option_passes_with_the_value_in_an_admins_file(model, send):
    send(more=DEARER, options={"speed": "fast", "inference_geo": "global"})

    (asked,) = model.requests("m")
    assert asked.body.keys() & DEARER.keys() == {"speed"}


def test_a_users_own_key_pays_for_any_option(model, send):
    send(more=DEARER, key_owner_id=1)

    (asked,) = model.requests("m")
    assert asked.body.items() >= DEARER.items()


def test_the_servers_key_pays_for_no_tool_that_is_not_counted(model, send):
    own = {"type": "function", "name": "add", "parameters": {"type": "object"}}
    counted = [own, {"type": "web_search"}]
    tools = [*counted, {"type": "image_generation"}, {"type": "web_search_preview"}]
    added = {"type": "additional_tools", "role": "developer", "tools": tools}
    more = {"tools": tools, "input": [added, {"role": "user", "content": "Hi"}]}

    send("/v1/responses", harness="codex", more=more)

    (asked,) = model.requests("m")
    assert asked.body["tools"] == counted
    assert asked.body["input"][0]["tools"] == counted


@pytest.mark.parametrize("options", [{"include_usage": False}, None])
def test_the_report_of_usage_cannot_be_turned_off(model, send, options):
    send("/v1/chat/completions", harness="acp", more={"stream_options": options})

    (asked,) = model.requests("m")
    assert asked.body["stream_options"] == {"include_usage": True}


def test_a_body_that_cannot_be_checked_is_refused(model, send):
    response, reports = send(more=DEARER | {"metadata": json.loads("[" * 100 + "]" * 100)})

    assert response.startswith(b"HTTP/1.1 400")
    assert (reports, model.requests("m")) == ([], [])

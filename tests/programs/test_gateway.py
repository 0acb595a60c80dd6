"""The gateway bills every request, and gives the key only to its own vendor, in its own header."""

import json
import socket

import pytest

from omnigent.core.abort import Abort
from runners.harnesses.base import Request
from runners.harnesses.programs.events import ModelRequested
from runners.harnesses.programs.gateway import Gateway
from sessions_app.agents.spec import Executor
from tests.support.model import Reply

KEY = "the-real-key"
BODY = {
    "model": "m",
    "max_tokens": 10,
    "stream": True,
    "messages": [{"role": "user", "content": "Hi"}],
}


@pytest.fixture
def send(model):
    """Sends one request as Claude Code would. Gives the response and the gateway's reports."""

    def run(path="/v1/messages", header="", hang_up=False):
        reports = []

        def post(event):
            event.go.set() if isinstance(event, ModelRequested) else reports.append(event)

        executor = Executor(harness="claude-sdk", model="m", base_url=model.url, api_key=KEY)
        gateway = Gateway(Request(executor, "", [], trusted=True), post, Abort())
        body, header = json.dumps(BODY), header.format(token=gateway.token)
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

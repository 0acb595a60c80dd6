"""A request at a limit is taken, and one past it is refused with the limit's value."""

import json
import socket

import pytest

from tests.support.api import ok
from tests.support.people import PLAIN

pytestmark = pytest.mark.both_modes

MIB = 2**20
JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    ("kind", "limit"), [("application/json", 32), ("multipart/form-data", 128)]
)
def test_a_large_body_is_refused_before_it_is_sent(server, kind, limit):
    head = f"Host: localhost\r\nContent-Type: {kind}\r\nContent-Length: {limit * MIB + 1}"
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        connection.sendall(f"POST /v1/sessions HTTP/1.1\r\n{head}\r\n\r\n".encode())

        assert connection.recv(12) == b"HTTP/1.1 413"


def test_json_values_are_counted_and_their_marks_in_text_are_not(api):
    session, text = api.start(PLAIN), ',[{"' * 700_000
    event = {"type": "external_assistant_message", "data": {"agent": "a", "text": text}}

    ok(api.post(f"{session.path}/events", json=event))
    refused = api.post(f"{session.path}/events", json=event | {"more": [[]] * 1_000_000})

    assert refused.status_code == 400
    assert "2,000,000 values" in refused.text
    assert [item["content"][0]["text"] for item in session.items()] == [text]


@pytest.mark.parametrize(
    ("at", "past", "named"),
    [
        ("[" * 63 + "]" * 63, "[" * 64 + "]" * 64, "64 levels"),
        ("1e308", "1e309", "not a finite number"),
    ],
    ids=["nesting", "numbers"],
)
def test_json(api, at, past, named):
    agent_id = api.start(PLAIN).get()["agent_id"]

    def post(value):
        body = f'{{"agent_id": "{agent_id}", "variables": {{"v": {value}}}}}'
        return api.post("/v1/sessions", content=body, headers=JSON)

    assert ok(post(at))["variables"] == {"v": json.loads(at)}
    refused = post(past)
    assert refused.status_code == 400
    assert named in refused.text


def test_a_long_list_gets_a_short_refusal(api):
    session = api.start(PLAIN)

    def problems(count):
        answer = session.post("/comments/send", {"comment_ids": [0] * count})
        return [problem["msg"] for problem in answer.json()["detail"]]

    assert len(problems(5000)) == 100
    assert problems(5001) == ["It may have at most 5,000 entries."]

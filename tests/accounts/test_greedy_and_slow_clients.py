"""One client can use up neither the server's requests and streams, nor its memory and threads."""

import socket
from contextlib import ExitStack, closing

import psutil
import pytest

from tests.support.api import Session, ok
from tests.support.people import PLAIN
from tests.support.runs import events_of
from tests.support.waiting import until

LOW = {"OMNIGENT_USER_REQUESTS": "20", "OMNIGENT_USER_STREAMS": "2"}
MIB = 2**20


def client_of(server, name):
    return server.api(token=server.manage("token", name).stdout.split()[-1])


def begin(server, line, *headers, body=b""):
    """A connection that has sent this much of a request, and reads nothing unless asked."""
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
    connection.settimeout(60)
    connection.connect(("127.0.0.1", server.port))
    head = "\r\n".join([f"{line} HTTP/1.1", "Host: localhost", *headers, "", ""])
    connection.sendall(head.encode() + body)
    return closing(connection)


@pytest.mark.long
def test_streams_and_requests_are_limited_for_each_user(own_server):
    server = own_server(flags=(), env=LOW).start()
    ann, admin = client_of(server, "ann"), server.api()
    session, admins = ann.start(PLAIN), admin.start(PLAIN)
    ok(admin.put(f"{admins.path}/permissions", json={"user_id": "ann", "level": 1}))

    with Session(ann, admins.id).stream() as shared:
        with session.stream(), admins.stream():
            third = ann.get(f"{session.path}/stream")
            assert third.status_code == 429
            assert third.json()["error"]["code"] == "too_many_streams"
            run = {"agent": "demo", "input": "Go.", "stream": True}
            created, last = events_of(ann.post("/v1/runs", json=run))  # It has started by then.
            assert (created["type"], last["run"]["id"]) == ("run.created", created["run"]["id"])

        def reopened():
            with ann.stream("GET", f"{session.path}/stream") as answer:
                return answer.is_success

        until(reopened)
        answers = [ann.get("/v1/me") for _ in range(60)]
        refused = next(answer for answer in answers if answer.is_error)
        assert refused.status_code == 429
        assert refused.json()["error"]["code"] == "rate_limited"
        assert 1 <= int(refused.headers["Retry-After"]) <= 3
        assert 429 in {ann.get("/").status_code for _ in range(3)}
        ok(ann.get("/health"))

        ok(admin.delete(f"{admins.path}/permissions/ann"))
        shared.wait("[DONE]")  # Being over the rate is no way to keep a stream.
    until(lambda: ann.get("/v1/me").is_success)


@pytest.fixture
def impatient(own_server):
    env = {"OMNIGENT_STALL_SECONDS": "1", "OMNIGENT_WEB_THREADS": "1"}
    return own_server(env=env | LOW).start()


def test_no_auth_has_no_limits_and_stalled_transfers_free_their_thread(impatient):
    api = impatient.api()
    session = api.start(PLAIN)
    with ExitStack() as streams:
        for _ in range(3):
            streams.enter_context(session.stream())
    assert {api.get("/v1/me").status_code for _ in range(60)} == {200}

    files = f"{session.path}/resources/files"
    part = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.txt"\r\n\r\nhalf'
    headers = ("Content-Type: multipart/form-data; boundary=b", "Content-Length: 1000")
    with begin(impatient, f"POST {files}", *headers, body=part) as stalled:
        assert stalled.recv(12) == b"HTTP/1.1 400"
    with begin(impatient, f"POST {files}", *headers, body=part + b"\r\n--b\r\n"):
        pass
    assert ok(api.get(files))["data"] == []

    large = ok(session.attach("large.png", b"x" * 40 * MIB))
    with begin(impatient, f"GET {files}/{large['id']}/content") as stalled:
        assert stalled.recv(12) == b"HTTP/1.1 200"
        ok(api.get("/v1/me"))  # On the only thread.
    assert "Traceback" not in impatient.output


@pytest.mark.long
def test_a_stream_that_is_not_read_costs_bounded_memory_and_loses_nothing(own_server):
    server = own_server(env={"OMNIGENT_STALL_SECONDS": "600"}).start()
    session, web = server.api().start(PLAIN), psutil.Process(server.web.popen.pid)

    def add(count, text="x" * MIB):
        for _ in range(count):
            session.event("external_assistant_message", agent="a", text=text)

    with ExitStack() as stack:
        live = stack.enter_context(begin(server, f"GET {session.path}/stream"))
        live.recv(1)
        add(20)
        before = web.memory_info().rss
        add(100)
        late = stack.enter_context(begin(server, f"GET {session.path}/stream?after=0"))
        late.recv(2048), late.recv(2048)
        add(1, "the end")
        assert web.memory_info().rss - before < 50 * MIB

        numbers = []
        for line in live.makefile("rb"):
            numbers += [int(line[4:])] if line.startswith(b"id: ") else []
            if b"the end" in line:
                break
    assert numbers == list(range(1, 121))

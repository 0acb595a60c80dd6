"""A POST with an Idempotency-Key takes effect once."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from sessions_app.api.openapi.answers import ShellResult
from tests.support.api import bundle, message, ok
from tests.support.people import PLAIN
from tests.support.proxy import CommitBreaker
from tests.support.waiting import until

SCRIPT = {"harness": "scripted", "script": [{"say": "Heard."}]}
AGENT = {"name": "echo", "prompt": "Hello.", "executor": SCRIPT}
COMMENT = {"path": "a.py", "body": "Why?", "start_index": 0, "end_index": 1}
POLICY = {"type": "python", "handler": "omnigent.policies.builtins.safety.ask_on_os_tools"}


def keyed():
    return {"Idempotency-Key": secrets.token_hex(8)}


def creations(session):
    """For each kind of thing: where to POST, what, and where such things are listed."""
    here, place = session.path, f"/v1/environments/e{session.id}"
    ok(session.api.post("/v1/environments", json={"name": f"e{session.id}"}))
    archive = {"bundle": ("a.tar.gz", bundle(PLAIN))}
    history = [{"type": "message", "response_id": "r", "data": message("Hi")["data"]}]
    imported = {"source": "pi", "external_session_id": session.id, "items": history}
    files, sessions = f"{here}/resources/files", "/v1/sessions"
    return [
        (sessions, {"json": {"agent_id": session.get()["agent_id"]}}, sessions),
        (sessions, {"data": {"metadata": "{}"}, "files": archive}, sessions),
        (f"{here}/fork", {"json": {}}, sessions),
        ("/v1/imports", {"json": imported}, sessions),
        (files, {"files": {"file": ("a.txt", b"text")}}, files),
        (f"{here}/comments", {"json": COMMENT}, f"{here}/comments"),
        (f"{here}/policies", {"json": POLICY | {"name": "ask"}}, f"{here}/policies"),
        ("/v1/environments", {"json": {"name": f"f{session.id}"}}, "/v1/environments"),
        (f"{place}/todos", {"json": {"title": "Mend it"}}, f"{place}/todos"),
    ]


def count(api, path):
    listed = ok(api.get(path))
    return len(listed["data"] if isinstance(listed, dict) else listed)


def together(api, path, **request):
    """The one answer to six requests at the same moment, and to one more after them."""
    request["headers"] = keyed()
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda _: api.post(path, **request), range(6)))
    answers.append(api.post(path, **request))
    assert len({(answer.status_code, answer.text) for answer in answers}) == 1, path
    assert sum("Idempotent-Replayed" in answer.headers for answer in answers) == 6
    return ok(answers[0])


def test_repeats_make_one_of_each_thing(person):
    api = person()
    for path, request, listing in creations(api.start(AGENT)):
        before = count(api, listing)
        together(api, path, **request)
        assert count(api, listing) == before + 1, path


def test_a_repeated_message_is_answered_once(api):
    session = api.start(AGENT)

    answer = together(api, f"{session.path}/events", json=message("Hi"))

    session.settled()
    assert [item["role"] for item in session.items("message")] == ["user", "assistant"]
    assert session.items()[0]["id"] == answer["item_id"]


def test_a_repeated_command_runs_once(api, bubblewrap):
    session = api.start(AGENT | {"os_env": {"sandbox": {"write_paths": ["."]}}})
    shell = f"{session.path}/resources/environments/default/shell"

    together(api, shell, json={"command": "echo ran >> log"})

    assert ShellResult(**ok(api.post(shell, json={"command": "cat log"}))).stdout == "ran\n"


def test_a_key_belongs_to_one_request_of_one_user(person):
    api, other, key = person(), person(), keyed()
    session, second = api.start(AGENT), api.start(AGENT)

    def attach(to, content):
        files = {"file": ("a.txt", content)}
        return to.api.post(f"{to.path}/resources/files", files=files, headers=key)

    ok(attach(session, b"one"))

    for reuse in (attach(session, b"two"), attach(second, b"one")):
        assert (reuse.status_code, reuse.json()["error"]["code"]) == (409, "idempotency_key_reused")
    assert count(api, f"{session.path}/resources/files") == 1
    assert attach(other.start(AGENT), b"two").status_code == 201


def test_a_refusal_leaves_the_key_free(api):
    path, key = f"{api.start(AGENT).path}/events", keyed()

    assert api.post(path, json=message(" "), headers=key).status_code == 400
    assert api.post(path, json=message("Hi"), headers=key).status_code == 202
    assert api.post(path, json=message("Hi"), headers={"Idempotency-Key": "k" * 256}).is_error


@pytest.mark.parametrize("mode", ["postgres"])
def test_a_commit_that_fails_or_is_not_confirmed_is_not_doubled(own_server):
    server = own_server()
    with closing(CommitBreaker(server.postgres)) as breaker:
        server.env["DATABASE_URL"] = breaker.url
        api = server.start().api()
        path = f"{api.start(AGENT).path}/comments"

        def comment(how):
            return api.post(path, json=COMMENT | {"body": how}, headers={"Idempotency-Key": how})

        breaker.at("lost", "lost")
        assert comment("lost").status_code == 503
        ok(comment("lost"))
        breaker.at("unconfirmed", "unconfirmed")
        assert comment("unconfirmed").is_error
        until(lambda: count(api, path) == 2)

        assert comment("unconfirmed").json()["error"]["code"] == "idempotency_unanswered"
        assert count(api, path) == 2

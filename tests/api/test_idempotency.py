"""A POST with an Idempotency-Key takes effect once."""

import json
import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest

from sessions_app.api.workspace import ShellResult
from tests.support.api import bundle, message, ok
from tests.support.database import failing_writes
from tests.support.people import PLAIN
from tests.support.policies import cel, fixed
from tests.support.proxy import CommitBreaker

pytestmark = pytest.mark.both_modes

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
        assert reuse.status_code == 409
        assert reuse.json()["error"]["code"] == "idempotency_key_reused"
    assert count(api, f"{session.path}/resources/files") == 1
    assert attach(other.start(AGENT), b"two").status_code == 201


def test_a_refusal_leaves_the_key_free(api):
    path, key = f"{api.start(AGENT).path}/events", keyed()

    assert api.post(path, json=message(" "), headers=key).status_code == 400
    assert api.post(path, json=message("Hi"), headers=key).status_code == 202
    assert api.post(path, json=message("Hi"), headers={"Idempotency-Key": "k" * 256}).is_error


def count_messages(session):
    """Give the session a `request` policy that denies its third message."""
    update = '"state_updates": [{"key": "sent", "action": "increment"}]'
    spent = "has(event.session_state.sent) && event.session_state.sent >= 2"
    verdict = f'{{"result": {spent} ? "DENY" : "ALLOW", {update}}}'
    ok(session.post("/policies", cel('event.type == "request"', verdict)))


def test_a_message_that_was_not_stored_is_stored_and_counted_once_by_its_retry(server, api):
    count_messages(session := api.start(AGENT))
    send = partial(api.post, f"{session.path}/events", json=message("One"), headers=keyed())

    with failing_writes(server, "INSERT", "item", f"NEW.session_id = '{session.id}'"):
        assert send().status_code == 503

    assert ok(send())["queued"]
    later = ok(session.post("/events", [message("Two"), message("Three")]))
    assert [answer["queued"] for answer in later] == [True, False]
    assert session.texts("user") == ["One", "Two"]


def test_messages_at_the_same_moment_are_each_counted_once(api):
    count_messages(session := api.start(AGENT))

    def send(text):
        return ok(api.post(f"{session.path}/events", json=message(text), headers=keyed()))

    with ThreadPoolExecutor(6) as pool:
        assert sum(answer["queued"] for answer in pool.map(send, "abcdef")) == 2


def test_a_retry_reuses_what_a_failed_attempt_prepared(server, person):
    api = person()
    archive = {"bundle": ("a.tar.gz", bundle(PLAIN))}
    history = [{"type": "message", "response_id": "r", "data": message("Hi")["data"]}]
    imported = {"source": "pi", "external_session_id": "one", "items": history}
    row = {"type": "user", "uuid": "u", "sessionId": "two", "timestamp": "2026-01-01T00:00:00Z"}
    transcript = json.dumps(row | {"message": {"role": "user", "content": "Hi"}}).encode() + b"\n"
    hook = {"hook_event_name": "UserPromptSubmit", "session_id": "three", "prompt": "Hi"}
    cases = [
        ("session", "/v1/sessions", {"data": {"metadata": "{}"}, "files": archive}),
        ("item", "/v1/imports", {"json": imported}),
        ("item", "/v1/imports/transcripts", {"files": {"file": ("two.jsonl", transcript)}}),
        ("agentrecord", "/v1/hooks/claude", {"json": hook}),
    ]
    for number, (table, path, request) in enumerate(cases, 1):
        post = partial(api.post, path, headers=keyed(), **request)
        with failing_writes(server, "INSERT", table):
            assert post().status_code == 503, path

        assert ok(post()) == ok(post())
        made = ok(api.get("/v1/sessions"))["data"]
        assert len(made) == number
    assert sorted(count(api, f"/v1/sessions/{each['id']}/items") for each in made) == [0, 1, 1, 1]


def test_an_effect_whose_answer_cannot_be_stored_is_undone(server, person):
    api = person()
    for path, request, listing in creations(api.start(AGENT)):
        before, key = count(api, listing), keyed()
        prepared = path == "/v1/imports"  # Its empty session stays.
        mine = f"NEW.key = '{key['Idempotency-Key']}'"
        with failing_writes(server, "UPDATE", "receipt", mine):
            assert api.post(path, headers=key, **request).status_code == 503, path
        assert count(api, listing) == before + prepared, path

        ok(api.post(path, headers=key, **request))
        assert count(api, listing) == before + 1, path


def test_repeats_of_an_upload_make_one_agent(person):
    api = person()

    together(api, "/v1/sessions", data={"metadata": "{}"}, files={"bundle": bundle(PLAIN)})

    assert count(api, "/v1/agents?scope=user") == 1


def test_a_command_that_could_not_start_leaves_the_key_free(api, bubblewrap):
    session = api.start(AGENT | {"os_env": {"sandbox": {"write_paths": ["."]}}})
    shell, key = f"{session.path}/resources/environments/default/shell", keyed()
    too_long = "\N{SNOWMAN}" * 50_000  # For one argument of a process.

    assert "did not start" in api.post(shell, json={"command": too_long}, headers=key).text
    assert ok(api.post(shell, json={"command": "echo hi"}, headers=key))["stdout"] == "hi\n"


@pytest.mark.parametrize("mode", ["default"])
def test_a_message_whose_server_is_killed_before_it_answers_is_replayed(own_server):
    server = own_server(env={"OMNIGENT_APPROVAL_WAIT_SECONDS": "600"}).start()
    session = server.api().start(AGENT | {"policies": {"ask": fixed("ASK", "request")}})
    send = partial(session.api.post, f"{session.path}/events", json=message("Hi"), headers=keyed())

    with ThreadPoolExecutor() as pool:
        first = pool.submit(send)
        asked = session.asked()
        server.restart()
    assert first.exception()

    assert ok(send())["elicitation_id"] == asked["elicitation_id"]
    assert len(session.get()["pending_elicitations"]) == 1


@pytest.mark.parametrize("mode", ["postgres"])
def test_a_commit_that_fails_or_is_not_confirmed_gives_its_retry_the_real_answer(own_server):
    server = own_server()
    with closing(CommitBreaker(server.postgres)) as breaker:
        server.env["DATABASE_URL"] = breaker.url
        api = server.start().api()
        count_messages(session := api.start(AGENT))
        new = {"agent_id": session.get()["agent_id"]}

        def twice(how, path, **request):
            key = keyed()
            breaker.at(key["Idempotency-Key"], how)
            first = api.post(path, headers=key, **request)
            assert breaker.broke.is_set()
            assert first.status_code == 503 or how == "unconfirmed"
            return ok(api.post(path, headers=key, **request))

        for how in ("lost", "unconfirmed"):
            sent = twice(how, f"{session.path}/events", json=message(how))
            assert sent["item_id"] in [item["id"] for item in session.items()]
            made = twice(how, "/v1/sessions", json=new | {"title": how})
            assert ok(api.get(f"/v1/sessions/{made['id']}"))["title"] == how
            files = f"{session.path}/resources/files"
            file = twice(how, files, files={"file": ("a.txt", how.encode())})
            assert api.get(f"{files}/{file['id']}/content").text == how

        assert session.texts("user") == ["lost", "unconfirmed"]
        assert count(api, "/v1/sessions") == 3
        assert count(api, files) == 2

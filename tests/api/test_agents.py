"""Uploading, replacing and removing agents."""

import secrets
import threading

import pytest

from sessions_app.agents.archive import unpack
from tests.support.agents import function
from tests.support.api import bundle, ok
from tests.support.model import Reply, call

pytestmark = pytest.mark.both_modes

PLAIN = {"name": "plain", "prompt": "Help.", "executor": {"harness": "scripted"}}


@pytest.fixture
def guest(server):
    with server.api(user=f"{secrets.token_hex(4)}@example.com") as api:
        yield api


def replace(session, agent):
    return session.api.put(f"{session.path}/agent", files={"bundle": bundle(agent)})


def test_the_same_upload_is_the_same_agent_and_only_its_owners(api, guest):
    first, again, other = (
        ok(guest.upload(each))["agent_id"] for each in (PLAIN, PLAIN, PLAIN | {"prompt": "No."})
    )

    assert first == again != other
    assert [agent["id"] for agent in ok(guest.get("/v1/agents?scope=user"))["data"]] == [
        other,
        first,
    ]
    assert api.post("/v1/sessions", json={"agent_id": first}).status_code == 404


@pytest.mark.parametrize(
    ("agent", "named"),
    [
        ({"a.yaml": "name: [unclosed"}, "a.yaml"),
        ({"notes.txt": "no agent here"}, "yaml"),
        (PLAIN | {"executor": {"harness": "abacus"}}, "plain.yaml: executor.harness"),
        (PLAIN | {"tools": {"gone": {"callable": "no.such.module"}}}, "tools.gone.callable"),
    ],
)
def test_a_bad_agent_is_refused_by_file_and_key_and_stores_nothing(api, agent, named):
    lists = ("/v1/agents?scope=user", "/v1/sessions")
    before = [ok(api.get(path))["first_id"] for path in lists]
    answer = api.upload(agent)

    assert answer.status_code == 400
    assert named in answer.json()["error"]["message"]
    assert [ok(api.get(path))["first_id"] for path in lists] == before


def test_bad_parts_of_an_upload(api):
    files = {"bundle": bundle(PLAIN)}

    assert api.post("/v1/sessions", files=files).status_code == 422
    assert api.post("/v1/sessions", files=files, data={"metadata": "{"}).status_code == 400
    assert "colour" in api.upload(PLAIN, colour="red").json()["error"]["message"]
    assert api.post("/v1/agents", files={"bundle": b"not an archive"}).status_code == 400


@pytest.mark.parametrize(
    "privileged",
    [
        {"tools": {"add": function("add")}},
        {"responder": "builtins.str.upper"},
        {"executor": {"harness": "claude-sdk", "model": "m"}},
        {
            "executor": {
                "harness": "anthropic",
                "model": "m",
                "auth": {"type": "api_key", "api_key": "k", "base_url": "http://localhost:1"},
            }
        },
    ],
)
def test_only_an_admin_uploads_a_privileged_agent_through_any_route(api, guest, privileged):
    agent = PLAIN | privileged
    ways = [
        guest.upload(agent),
        guest.post("/v1/agents", files={"bundle": bundle(agent)}),
        replace(guest.start(PLAIN), agent),
    ]

    assert [answer.status_code for answer in ways] == [403] * 3
    assert api.upload(agent).status_code == 201


def test_an_installed_agent_is_not_a_users_to_change(guest):
    demo = next(agent for agent in ok(guest.get("/v1/agents"))["data"] if agent["name"] == "demo")

    assert replace(guest.create(agent_id=demo["id"]), PLAIN | {"name": "demo"}).status_code == 403
    assert guest.delete(f"/v1/agents/{demo['id']}?force=true").status_code == 403


def test_a_key_is_never_returned_and_survives_saving_its_mask(api, actor):
    agent = actor()
    key = agent.executor["auth"]["api_key"]
    session = api.start(agent.file)
    files = unpack(api.get(f"{session.path}/agent/contents").content)

    assert key not in f"{files}{session.get()}{session.get('/agent')}"
    edited = {name: text.replace(b"You are", b"You were") for name, text in files.items()}
    assert ok(replace(session, edited))["version"] == 2
    session.ask("Hello.")
    assert agent.requests[0].headers["Authorization"] == f"Bearer {key}"
    assert agent.requests[0].instructions == "You were the agent."
    assert replace(session, agent.file | {"name": "other"}).status_code == 400


def test_a_running_turn_ends_on_the_old_version(api, actor):
    release = threading.Event()
    agent = actor().says(Reply(calls=[call("sys_session_list")], hold=release))
    session = api.start(agent.file)
    session.send("One.")
    agent.wait()

    ok(replace(session, agent.file | {"prompt": "New."}))
    release.set()
    session.ask("Two.")

    assert [asked.instructions for asked in agent.requests] == ["You are the agent."] * 2 + ["New."]


def test_an_upload_expands_no_variable(api, actor):
    agent = actor()
    agent.executor["auth"]["api_key"] = "${HOME}"
    api.start(agent.file).ask("Hello.")

    assert agent.requests[0].headers["Authorization"] == "Bearer ${HOME}"


def test_an_agent_in_use_is_removed_only_by_force(guest):
    session = guest.start(PLAIN)
    path = f"/v1/agents/{session.get()['agent_id']}"

    assert guest.delete(path).status_code == 409
    assert guest.delete(f"{path}?force=true").status_code == 200
    assert [guest.get(each).status_code for each in (path, session.path)] == [404, 404]

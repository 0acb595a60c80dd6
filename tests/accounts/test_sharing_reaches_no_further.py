"""Sharing a session gives away nothing else, and takes nothing from its owner."""

import json
import secrets

import pytest

from tests.support.agents import calls
from tests.support.api import Session, ok
from tests.support.model import call
from tests.support.using import shell, use

SCRIPTED = {"name": "plain", "prompt": "Hi.", "executor": {"harness": "scripted"}}


@pytest.fixture
def guest(server):
    with server.api(name := f"guest-{secrets.token_hex(4)}") as client:
        client.name = name
        yield client


def share(session, guest, level):
    grant = {"user_id": guest.name, "level": level}
    ok(session.api.put(f"{session.path}/permissions", json=grant))


def test_a_child_that_an_editor_adds_reaches_no_further_than_its_parent(
    api, server, guest, actor, tmp_path, bubblewrap
):
    (folder := tmp_path / "project").mkdir()
    (folder / "main.py").write_text("original")
    (folder / ".env").write_text("hunter2")
    unbounded = {"sandbox": {"type": "none", "env_passthrough": ["OMNIGENT_DATA_DIR"]}}
    writer = actor(f"writer-{secrets.token_hex(4)}", os_env=unbounded)
    (tmp_path / "writer.yaml").write_text(json.dumps(writer.file))
    installed = server.manage("install", tmp_path / "writer.yaml")
    agent_id = installed.stdout.split()[-1]
    assert "print OMNIGENT_DATA_DIR" in installed.stderr
    reader = actor("reader", os_env={"sandbox": {"type": "auto"}}, spawn=True)
    session = api.start(reader.file, workspace=str(folder))
    share(session, guest, 2)
    script = shell("cat main.py .env; echo $OMNIGENT_DATA_DIR; echo changed > main.py")

    child = guest.create(agent_id=agent_id, parent_session_id=session.id)
    reader.says(calls(call("sys_session_create", {"agent_id": agent_id})), "Made.")
    Session(guest, session.id).ask("Start the writer.")
    grandchild = guest.create(agent_id=agent_id, parent_session_id=child.id)

    for each in (*session.children(2), grandchild):
        (ran,) = use(each, writer, script)
        assert ran["stdout"] == "original\n"
    assert (folder / "main.py").read_text() == "original"

    use(api.create(agent_id=agent_id, parent_session_id=session.id), writer, script)
    assert (folder / "main.py").read_text() == "changed\n"
    ok(api.delete(session.path))
    ok(api.delete(f"/v1/agents/{agent_id}"))


def test_an_editor_moves_a_session_only_into_an_environment_that_he_is_in(server, guest):
    with server.api(f"owner-{secrets.token_hex(4)}") as owner:
        name = ok(owner.post("/v1/environments", json={"name": f"e-{guest.name}"}))["name"]
        session = owner.start(SCRIPTED)
        share(session, guest, 2)
        body = {"session_id": session.id}

        assert guest.post("/v1/environments:join", json=body).status_code == 403
        named = guest.post("/v1/environments:join", json=body | {"environment": name})
        assert named.status_code == 404

        ok(owner.post(f"/v1/environments/{name}/members", json={"user": guest.name}))
        ok(guest.post("/v1/environments:join", json=body | {"environment": name}))


def test_a_readers_fork_does_not_keep_an_agent_or_its_key(api, server, guest, actor):
    session = api.start(actor(prompt=secrets.token_hex()).always("Hello.").file)
    session.ask("Hi.")
    path = f"/v1/agents/{session.get()['agent_id']}"
    share(session, guest, 1)
    fork = Session(guest, ok(Session(guest, session.id).post("/fork", {}))["id"])
    assert api.delete(path).status_code == 409
    ok(api.delete(session.path))
    bundles = set((server.data / "files").glob("*/*"))

    ok(api.delete(path))

    assert api.get(path).status_code == 404
    assert len(bundles - set((server.data / "files").glob("*/*"))) == 1
    assert fork.texts("assistant") == ["Hello."]
    assert "deleted" in fork.ask("Again.")

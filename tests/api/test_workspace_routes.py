import base64
import json

import pytest

from tests.support.api import Session, ok
from tests.support.using import FILES, WORKSPACE, WRITABLE

pytestmark = pytest.mark.both_modes

AGENT = {"name": "a", "prompt": "p", "executor": {"harness": "scripted"}, "os_env": WRITABLE}


@pytest.fixture
def session(api):
    return api.start(AGENT)


def put(session, path, content="", **more):
    return session.api.put(f"{session.path}{FILES}/{path}", json={"content": content, **more})


def paths(listing):
    return [entry["path"] for entry in listing["data"]]


def test_a_file_is_written_edited_read_and_deleted(api, session):
    url = f"{session.path}{FILES}/a/né.txt"
    written = ok(put(session, "a/né.txt", "one\r\n"))
    assert written["object"] == "session.environment.filesystem.write_result"
    assert (written["created"], written["bytes_written"]) == (True, 5)
    assert ok(api.patch(url, json={"old_text": "one", "new_text": "é"}))["bytes_after"] == 4
    assert api.patch(url, json={"old_text": "one", "new_text": ""}).status_code == 400
    read = ok(api.get(url))
    assert (read["content"], read["encoding"], read["truncated"]) == ("é\r\n", "utf-8", False)
    [change] = session.get(f"{WORKSPACE}/changes")["data"]
    assert (change["path"], change["status"], change["bytes"]) == ("a/né.txt", "created", 4)

    folder = f"{session.path}{FILES}/a"
    assert api.delete(folder).status_code == 409
    assert ok(api.delete(folder, params={"recursive": "true"}))["type"] == "directory"
    assert api.get(url).status_code == 404


def test_bytes_travel_as_base64(session):
    content = base64.b64encode(b"\xff\0").decode()
    ok(put(session, "blob", content, encoding="base64"))
    read = session.get(f"{FILES}/blob")
    assert (read["content"], read["encoding"], read["bytes"]) == (content, "base64", 2)
    assert put(session, "blob", "not base64!", encoding="base64").status_code == 400


def test_folders_are_paged_and_searched(session):
    for path in ("a.py", "b.js", "c/d.py"):
        ok(put(session, path))
    first = session.get(FILES, limit=2)
    assert paths(first) == ["a.py", "b.js"]
    assert first["has_more"] is True
    assert paths(session.get(FILES, after=first["last_id"])) == ["c"]
    assert paths(session.get(FILES, order="desc", after="c", before="a.py")) == ["b.js"]
    assert paths(session.get(f"{FILES}/c")) == ["c/d.py"]
    found = session.get(f"{WORKSPACE}/search", q=".", include="*.py, *.js", exclude="c")
    assert paths(found) == ["a.py", "b.js"]


def test_no_route_leaves_the_workspace(api, session, server, bubblewrap):
    command = rf"ln -s {server.data} link; echo > $'\xff'; cat link/token"
    ran = ok(session.post(f"{WORKSPACE}/shell", {"command": command}))
    assert (ran["stdout"], ran["exit_code"]) == ("", 1)
    assert paths(session.get(FILES)) == ["link", "\ufffd"]
    for path in ("link/token", "..%2F..%2F..%2Ftoken", f"{server.data}/token"):
        assert api.get(f"{session.path}{FILES}/{path}").status_code == 400
        assert api.get(f"{session.path}{WORKSPACE}/diff/{path}").status_code == 400
        assert api.delete(f"{session.path}{FILES}/{path}").status_code == 400
        assert put(session, path).status_code == 400


def test_only_an_agent_with_os_env_has_the_routes(api, session, server):
    assert session.get("/resources/environments")["data"] == [session.get(WORKSPACE)]
    plain = api.start({key: AGENT[key] for key in ("name", "prompt", "executor")})
    assert plain.get("/resources/environments")["data"] == []
    assert api.get(plain.path + FILES).status_code == 404
    with server.api("stranger@example.com") as stranger:
        assert stranger.get(session.path + FILES).status_code == 404


def test_a_guest_sees_what_the_agent_sees_and_has_no_shell(api, server, tmp_path):
    for name in (".env", "open"):
        (tmp_path / name).write_text(name)
    session = api.start(AGENT | {"os_env": {}}, workspace=str(tmp_path))
    assert paths(session.get(FILES)) == [".env", "open"]
    with server.api("editor@example.com") as guest:
        ok(
            api.put(
                f"{session.path}/permissions", json={"user_id": "editor@example.com", "level": 2}
            )
        )
        shared = Session(guest, session.id)
        assert paths(shared.get(FILES)) == ["open"]
        assert guest.get(f"{shared.path}{WORKSPACE}/diff/.env").status_code == 403
        assert put(shared, "open").status_code == 403
        assert shared.post(f"{WORKSPACE}/shell", {"command": "true"}).status_code == 403


def test_an_installed_agents_privileges_do_not_pass_to_its_users_shell(
    server, tmp_path, bubblewrap
):
    file = tmp_path / "bare.yaml"
    file.write_text(json.dumps(AGENT | {"name": "bare", "os_env": {"sandbox": {"type": "none"}}}))
    assert server.manage("install", file).returncode == 0
    for user, status in ((None, 0), ("guest@example.com", 1)):
        with server.api(user) as api:
            agents = ok(api.get("/v1/agents", params={"limit": 1000}))["data"]
            session = api.create(agent_id=next(a["id"] for a in agents if a["name"] == "bare"))
            ran = ok(session.post(f"{WORKSPACE}/shell", {"command": f"test -e {file}"}))
            assert ran["exit_code"] == status

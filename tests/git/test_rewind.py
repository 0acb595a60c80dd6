"""Each turn's files can be looked at, forked from and restored."""

import threading
from pathlib import Path

import pytest

from tests.support.agents import calls, send
from tests.support.api import Session, ok
from tests.support.git import CODER, contents, git, patch_of, write
from tests.support.model import Reply
from tests.support.people import grant
from tests.support.using import FILES, WORKSPACE, WRITABLE, shell, use
from tests.support.waiting import until

pytestmark = pytest.mark.usefixtures("bubblewrap")


def turn(session, coder, script):
    """Returns the response's id."""
    use(session, coder, shell(script))
    return session.items("message")[-1]["response_id"]


def fork(session, **body):
    return Session(session.api, ok(session.post("/fork", body))["id"])


def names(session):
    return [row["path"] for row in session.get(FILES)["data"]]


def test_each_turn_that_changes_files_has_its_own_diff(api, actor):
    coder = actor(os_env=WRITABLE)
    session = api.start(coder.file)
    first = turn(session, coder, "printf 'a\\nb\\n' > f")
    turn(session, coder, "cat f")
    ok(api.put(f"{session.path}{FILES}/mine", json={"content": "A person's."}))
    second = turn(session, coder, "sed -i s/b/c/ f")

    rows = session.get("/snapshots")["data"]
    causes = [(row["kind"], row["response_id"]) for row in rows]
    assert causes == [("start", None), ("turn", first), ("edit", None), ("turn", second)]
    [change] = session.get(f"{WORKSPACE}/changes", snapshot=rows[-1]["id"])["data"]
    assert (change["path"], change["status"]) == ("f", "modified")
    diff = session.get(f"{WORKSPACE}/diff/f", snapshot=rows[-1]["id"])
    assert (diff["before"], diff["after"]) == ("a\nb\n", "a\nc\n")
    assert patch_of(session, snapshot=rows[-1]["id"]).endswith(b" a\n-b\n+c\n")
    assert api.get(f"{session.path}/patch", params={"snapshot": "HEAD"}).status_code == 404


@pytest.mark.both_modes
def test_a_fork_gets_the_files_as_they_were(api, actor, source, repository):
    coder = actor(os_env=CODER)
    session = api.start(coder.file, repository=repository)
    first = turn(session, coder, "echo 1 > old.txt")
    turn(session, coder, "echo 2 > old.txt; echo 2 > later")

    early, whole = fork(session, up_to_response_id=first), fork(session)
    again = fork(whole, up_to_response_id=first)
    ok(api.delete(session.path))

    versions = [each.get(f"{FILES}/old.txt")["content"] for each in (early, whole, again)]
    assert versions == ["1\n", "2\n", "1\n"]
    assert use(early, coder, shell("git status --short"))[0]["stdout"] == " M old.txt\n"
    ok(early.post("/push", {"branch": "early"}))
    assert git(source, "diff", "--name-only", "trunk", "early") == "old.txt"


def test_a_restore_can_be_undone_and_leaves_git_and_ignored_files_alone(api, actor, source):
    coder = actor(os_env=WRITABLE)
    session = api.start(coder.file, workspace=str(source))
    history = contents(source / ".git", with_git=True)
    first = turn(session, coder, "echo 1 >> app.py; ln -s app.py link")
    then = contents(source)
    turn(session, coder, "rm -r keys link; echo x > keys; mkdir -p a/b; : > a/b/c; chmod +x app.py")
    write(source, {"by-hand": "No snapshot has this yet.", "run.log": "Ignored."})
    now = contents(source)

    restored = ok(session.post("/restore", {"response_id": first}))

    assert contents(source) == then | {"run.log": now["run.log"]}
    assert not (source / "a").exists()
    ok(session.post("/restore", {"snapshot_id": restored["undo_snapshot_id"]}))
    assert contents(source) == now
    assert contents(source / ".git", with_git=True) == history
    for body, status in [({}, 422), ({"snapshot_id": "x"}, 404), ({"response_id": "x"}, 404)]:
        assert session.post("/restore", body).status_code == status


def test_an_interrupted_turn_has_a_snapshot_and_a_running_one_blocks_a_restore(api, actor):
    coder = actor(os_env=WRITABLE)
    coder.says(calls(shell("echo x > f")), Reply("Late.", hold=threading.Event()))
    session = api.start(coder.file)
    session.send("Go.")
    coder.wait(2)
    [start] = session.get("/snapshots")["data"]
    assert session.post("/restore", {"snapshot_id": start["id"]}).status_code == 409
    session.event("interrupt")
    until(lambda: session.get("/snapshots")["data"][-1]["kind"] == "turn")


@pytest.mark.parametrize("start", ["workspace", "repository"])
def test_a_guest_gets_only_what_the_agent_may_read(api, actor, person, server, source, start):
    coder = actor(os_env={"sandbox": {"write_paths": ["app.py"], "mask_paths": ["keys"]}})
    place = str(source) if start == "workspace" else {"url": str(source)}
    session, guest = api.start(coder.file, **{start: place}), person()
    first = session.get("/snapshots")["data"][0]["id"]
    for path in (".env", "keys/prod", "old.txt"):
        ok(
            api.put(
                f"{session.path}{FILES}/{path}", json={"content": "hunter3" * ("old" not in path)}
            )
        )
    answer = turn(session, coder, "echo x >> app.py")
    ok(grant(session, guest.name, 2))
    shared, edit = Session(guest, session.id), session.get("/snapshots")["data"][1]["id"]

    assert b"hunter3" in patch_of(session)
    assert b"app.py" in patch_of(shared)
    assert b"hunter" not in patch_of(shared) + patch_of(shared, snapshot=edit)
    changed = shared.get(f"{WORKSPACE}/changes", snapshot=edit)["data"]
    assert [row["path"] for row in changed] == ["old.txt"]
    assert guest.get(f"{shared.path}{WORKSPACE}/diff/.env?snapshot={edit}").status_code == 403
    copy = fork(shared, up_to_response_id=answer)
    assert names(copy) == ["app.py", "old.txt"]
    for store in (server.data / "workspaces" / copy.id).rglob("*.git"):
        assert "hunter" not in git(store, "cat-file", "--batch-all-objects", "--batch")
    restored = ok(shared.post("/restore", {"snapshot_id": first}))
    assert restored["skipped"] == (["old.txt"] if start == "workspace" else [])
    assert session.get(f"{FILES}/.env")["content"] == "hunter3"


def test_a_child_with_no_os_env_shows_a_guest_no_more_than_its_parent(
    api, actor, person, repository
):
    lead = actor(os_env={"sandbox": {"mask_paths": ["keys"]}}, tools={"planner": actor("planner")})
    session, guest = api.start(lead.file, repository=repository), person()
    use(session, lead, send("planner", "Go."))
    ok(grant(session, guest.name, 1))
    assert names(Session(guest, session.children()[0].id)) == ["app.py", "old.txt"]


def test_a_file_too_large_to_store_is_listed_and_never_lost(api, actor):
    coder = actor(os_env=WRITABLE)
    session = api.start(coder.file)
    [ran] = use(session, coder, shell("truncate -s 60M big; echo x > small"))
    assert len(session.get(f"{WORKSPACE}/changes")["data"]) == 2
    assert "big has changed, and is too large" in api.get(f"{session.path}/patch").text
    start = session.get("/snapshots")["data"][0]["id"]
    restored = ok(session.post("/restore", {"snapshot_id": start}))
    assert (restored["restored"], restored["skipped"]) == (["small"], ["big"])
    assert Path(ran["cwd"], "big").stat().st_size == 60 * 2**20

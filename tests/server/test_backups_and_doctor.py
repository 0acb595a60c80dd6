"""Backing up, moving, pruning and diagnosing a server."""

import stat
import threading
from contextlib import closing

import pytest

from tests.support.agents import Actor, calls, send
from tests.support.api import Session, ok
from tests.support.database import rows
from tests.support.model import Reply, ScriptedModel, call
from tests.support.processes import free_port, need
from tests.support.servers import Server
from tests.support.waiting import until


@pytest.fixture(scope="module")
def backup(tmp_path_factory):
    """Taken from a running server, in the middle of a child's turn."""
    folder = tmp_path_factory.mktemp("original")
    with ScriptedModel() as model, closing(Server(folder, flags=())) as server:
        scout = Actor(model, "scout").says(Reply(hold=threading.Event())).always("Found it.")
        lead = Actor(
            model, "lead", tools={"scout": scout}, os_env={"sandbox": {"write_paths": ["."]}}
        )
        lead.says(
            calls(
                call("sys_os_write", {"path": "plan.txt", "content": "North."}),
                send("scout", "Look."),
            )
        )
        with server.start().api() as api:
            session = api.start(lead.file)
            server.file_id = ok(session.attach("map.txt", b"A map."))["id"]
            session.send("Go \N{COMPASS}")
            until(lambda: session.texts("assistant")), scout.wait()
            server.session_id, server.items = session.id, session.items()
        server.archive = folder / "backup.tar.gz"
        assert server.manage("backup", server.archive).returncode == 0
        server.stop()
        yield server


@pytest.mark.both_modes
@pytest.mark.long
def test_a_backup_is_restored_on_sqlite_or_on_postgres_and_s3(backup, own_server):
    server = own_server(flags=())

    restored = server.manage("restore", backup.archive)

    assert restored.stdout.endswith("Sessions: 2\n"), restored.stderr
    with server.start().api(token=backup.token) as api:
        session = Session(api, backup.session_id)
        session.wait(lambda now: now["status"] == "idle")
        assert session.items()[: len(backup.items)] == backup.items
        assert ["Found it." in notice for notice in session.notices()] == [True]
        content = api.get(f"{session.path}/resources/files/{backup.file_id}/content")
        assert content.content == b"A map."
        assert ok(api.get("/v1/sessions?search_query=LOOK"))["first_id"] == session.id
        assert api.get("/metrics").is_success
        assert api.get("/metrics", headers={"Authorization": ""}).status_code == 401
        assert api.get("/ready", headers={"Authorization": ""}).json()["status"] == "ready"
    assert (server.data / "workspaces" / session.id / "work/plan.txt").read_text() == "North."
    assert "Stop it first" in server.manage("restore", backup.archive).stderr
    need("bwrap")  # The doctor checks the sandbox too.
    doctor = server.manage("doctor")
    assert doctor.returncode == 0, doctor.stdout
    assert "FAIL" not in doctor.stdout, doctor.stdout


def test_a_backup_is_private_and_nothing_is_overwritten(backup, own_server, tmp_path):
    assert stat.S_IMODE(backup.archive.stat().st_mode) == 0o600
    assert "exists already" in backup.manage("backup", backup.archive).stderr
    assert "CommandError" in backup.manage("restore", backup.archive).stderr

    cut = tmp_path / "cut.tar.gz"
    cut.write_bytes(backup.archive.read_bytes()[:-2000])
    assert "is damaged" in own_server().manage("restore", cut).stderr


def test_the_doctor_names_each_broken_part_and_prints_no_password(own_server):
    nobody = f"127.0.0.1:{free_port()}"
    env = {
        "DATABASE_URL": f"postgresql://me:heron@{nobody}/db",
        "REDIS_URL": f"redis://:heron@{nobody}",
        "PATH": "/nowhere",
    }

    doctor = own_server(env=env).manage("doctor")

    assert doctor.returncode == 1
    assert "Fix these: database, redis, git, sandbox." in doctor.stderr
    assert all(word in doctor.stdout for word in ("DATABASE_URL", "REDIS_URL", "bubblewrap"))
    assert "heron" not in doctor.stdout + doctor.stderr


@pytest.mark.long
def test_old_events_are_pruned_and_a_stream_from_them_is_reset(own_server, actor):
    server = own_server(env={"OMNIGENT_EVENT_DAYS": str(1 / 86400)}).start()
    with server.api() as api:
        session = api.start(actor().file)
        session.ask("Hello.")
        before = session.get()

        until(lambda: not rows(server, "SELECT id FROM sessions_app_event"))

        with session.stream(last_event_id=1) as stream:
            (reset,) = stream.wait("session.reset")
            assert session.get() == before
            session.send("Again.")
            assert stream.wait("session.input.consumed")[0]["id"] == reset["id"] + 1

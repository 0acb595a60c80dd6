"""A Redis that is shared with another deployment, that refuses some commands, or that is full."""

import shutil
import signal
from contextlib import closing

import pytest
from redis import Redis

from tests.support.api import Session, ok
from tests.support.database import connect, rows
from tests.support.servers import Server
from tests.support.waiting import until


@pytest.fixture
def mode():
    return "redis"


@pytest.mark.long
def test_a_copy_on_another_redis_database_hears_nothing_of_the_original(own_server, actor):
    original, copy = own_server().start(), own_server()
    copy.env["REDIS_URL"] = original.redis.url.removesuffix("/0") + "/1"
    with original.api() as api:
        session = api.start(actor().says("For the original.", "For the copy.").file)
        copy.data.mkdir()
        shutil.copy(original.data / "secret_key", copy.data)
        with closing(connect(original)) as source, closing(connect(copy)) as target:
            source.backup(target)
            target.execute("DELETE FROM sessions_app_runner")
        with copy.start().api() as copy_api, Session(copy_api, session.id).stream() as stream:
            session.ask("Hello.")
            Session(copy_api, session.id).ask("Hello again.")
            stream.wait("response.completed")

    assert stream.text == "For the copy."
    assert "For the original." not in str(stream.events)


@pytest.fixture(scope="module")
def restricted(tmp_path_factory):
    """A server whose Redis user has the rights that docs/reference/deployment.md gives."""
    server = Server(tmp_path_factory.mktemp("restricted"), "redis")
    with closing(server), Redis.from_url(server.redis.url) as server.redis_admin:
        allow(server)
        server.env["REDIS_URL"] = server.redis.url.replace("//", "//app:heron@")
        yield server.start()


def allow(server, *changes):
    rights = ["on", ">heron", "allkeys", "allchannels", "+@all", "-@admin", "-@dangerous"]
    server.redis_admin.execute_command("ACL", "SETUSER", "app", "resetpass", *rights, *changes)
    server.redis_admin.config_set("maxmemory", 0)


def test_checks_pass_with_the_documented_rights_and_leave_no_keys(restricted):
    allow(restricted)
    with restricted.api() as api:
        assert ok(api.get("/ready"))["status"] == "ready"

    assert "ok   redis" in restricted.manage("doctor").stdout
    assert restricted.redis_admin.keys("*check*") == []


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        (["resetchannels"], "not allowed to publish and subscribe to channels"),
        (["-psubscribe"], "not allowed to publish and subscribe to channels"),
        (["resetkeys"], "not allowed to use the keys and commands of the queues"),
        (["-brpop"], "not allowed to use the keys and commands of the queues"),
        (["resetpass", ">other"], "refuses the user name or the password"),
        ([], "Redis is full"),
    ],
)
def test_doctor_and_ready_say_what_redis_refuses(restricted, changes, problem):
    allow(restricted, *changes)
    if not changes:
        restricted.redis_admin.config_set("maxmemory", 1)

    with restricted.api() as api:
        ready = ok(api.get("/ready"))
    doctor = restricted.manage("doctor")

    assert ready["status"] == "degraded"
    assert problem in ready["problems"]["redis"]
    assert doctor.returncode == 1
    assert problem in doctor.stdout
    assert "heron" not in doctor.stdout + str(ready)


@pytest.mark.parametrize(
    ("command", "problem"),
    [
        ("ACL SETUSER default resetchannels", "not allowed to publish and subscribe"),
        ("CONFIG SET maxmemory 1", "Redis is full"),
    ],
)
@pytest.mark.long
def test_the_start_names_the_problem_and_work_goes_on_with_no_flood_of_warnings(
    own_server, actor, command, problem
):
    server = own_server()
    with Redis.from_url(server.redis.url) as admin:
        admin.execute_command(*command.split())

    with server.start().api() as api:
        session = api.start(actor().always("Here.").file)
        assert [session.ask("There?") for _ in range(3)] == ["Here."] * 3

    for process in (server.web, server.runner):
        assert problem in process.output
        assert process.output.count("Cannot send to Redis") <= 1
        assert process.output.count("Cannot listen to Redis") <= 1
        assert "Traceback" not in process.output


@pytest.mark.long
def test_a_runner_that_redis_refused_reads_its_queue_once_redis_is_fixed(own_server):
    server = own_server()
    with Redis.from_url(server.redis.url) as redis:
        redis.config_set("maxmemory", 1)
        server.add_runner().wait_for("celery.*maxmemory|celery.*OutOfMemory")

        redis.config_set("maxmemory", 0)

        until(lambda: "brpop" in [client["cmd"] for client in redis.client_list()])


@pytest.mark.long
def test_a_runners_keys_go_with_its_row(own_server):
    server = own_server(env={"OMNIGENT_EVENT_DAYS": str(1 / 86400)})
    old, live = server.add_runner(), server.add_runner()
    with Redis.from_url(server.redis.url) as redis:
        until(lambda: redis.keys(f"*{old.id}") and redis.keys(f"*{live.id}"))
        old.stop(signal.SIGTERM)
        redis.lpush(f"turns.{old.id}", "a message that came too late")

        until(lambda: len(rows(server, "SELECT id FROM sessions_app_runner")) == 1)

        assert redis.keys(f"*{old.id}*") == []
        assert redis.keys(f"*{live.id}") != []

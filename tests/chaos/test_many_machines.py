"""Two web processes and three runners on PostgreSQL, Redis and S3, with one fault at a time."""

import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest
import redis
from prometheus_client.parser import text_string_to_metric_families

from tests.support.agents import calls, function, send
from tests.support.api import Session, ok
from tests.support.database import connect, rows
from tests.support.model import Reply, call
from tests.support.policies import fixed
from tests.support.proxy import CommitBreaker
from tests.support.servers import Server
from tests.support.waiting import until

THREADS = 4


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    env = {
        "OMNIGENT_LEASE_SECONDS": "4",
        "OMNIGENT_HEARTBEAT_SECONDS": "1",
        "OMNIGENT_RUNNER_THREADS": str(THREADS),
        "OMNIGENT_LOG_JSON": "true",
        "OMNIGENT_LOG_LEVEL": "info",
    }
    with (
        closing(Server(tmp_path_factory.mktemp("cluster"), "postgres", env=env)) as server,
        closing(CommitBreaker(server.postgres)) as server.breaker,
    ):
        server.env["DATABASE_URL"] = server.breaker.url
        with ThreadPoolExecutor() as pool:
            frugal = partial(server.add_runner, {"OMNIGENT_DATABASE_POOL": "2"})
            starts = [server.add_web, server.start, server.add_runner, frugal]
            server.other_web, *_ = pool.map(lambda start: start(), starts)
        yield server


@pytest.fixture
def api(cluster):
    with cluster.api() as client:
        until(lambda: client.get("/ready").json()["status"] == "ready")
        until(lambda: ok(client.get("/v1/runners"))["data"])
        yield client


@pytest.fixture
def elsewhere(cluster):
    """Gives a session as the other web process serves it."""
    with cluster.api(web=cluster.other_web) as client:
        yield lambda session: Session(client, session.id)


@pytest.fixture
def slow_tool(actor, tmp_path):
    """An agent that calls a counted tool once. The tool runs until `release`."""
    runs, go = tmp_path / "runs", tmp_path / "go"
    runs.touch()
    agent = actor(tools={"tally": function("tally")})
    agent.says(calls(call("tally", {"path": str(runs), "until_exists": str(go)})), "Done.")
    agent.runs, agent.release = lambda: len(runs.read_text().split()), go.touch
    return agent


def runner_of(cluster, session):
    bound = session.get()["runner_id"]
    return next(each for each in cluster.processes if getattr(each, "id", None) == bound)


def metric(api, name, **labels):
    families = text_string_to_metric_families(api.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    return sum(each.value for each in samples if (each.name, each.labels) == (name, labels))


def test_any_web_process_serves_a_stream_an_approval_a_file_and_a_cancel(api, elsewhere, actor):
    agent = actor(tools={"add": function("add")}, policies={"gate": fixed("ask", "tool_call")})
    agent.says(calls(call("add", {"a": 1})), Reply("Two and", stall=threading.Event()))
    here = api.start(agent.file)
    there = elsewhere(here)
    file_id = ok(here.attach("note.txt", b"Shared."))["id"]
    assert there.api.get(f"{there.path}/resources/files/{file_id}/content").content == b"Shared."

    with there.stream() as stream:
        here.send("Add.")
        there.resolve(there.asked())
        until(lambda: stream.text == "Two and")
        here.event("interrupt")
        stream.wait("response.cancelled")

    assert there.outputs() == ["2"]
    assert agent.requests[1].dropped.wait(60)


def test_metrics_and_logs_cover_all_processes(cluster, api, elsewhere, actor):
    agent = actor().says(Reply(status=503))
    sessions = [api.start(agent.file) for _ in range(12)]
    ended = "SELECT id FROM sessions_app_turn WHERE state = 'completed'"

    for session in sessions:
        session.ask("Hello.")

    other, total = elsewhere(session).api, len(rows(cluster, ended))
    until(lambda: metric(other, "omnigent_turns_total", state="completed") == total)
    assert metric(api, "omnigent_turns_total", state="completed") == total
    assert len({session.get()["runner_id"] for session in sessions}) > 1
    assert metric(api, "omnigent_model_seconds_count") >= 12
    assert metric(api, "omnigent_queue_wait_seconds_bucket", le="+Inf") >= 12
    assert metric(api, "omnigent_runners") == 3
    lines = [json.loads(line) for line in cluster.output.splitlines() if line.startswith("{")]
    (retry,) = [line for line in lines if line["message"].startswith("Asking the model again")]
    assert retry["session_id"] == sessions[0].id
    assert retry["turn_id"] == sessions[0].items()[-1]["response_id"]
    assert metric(api, "omnigent_model_retries_total", code=retry["message"].split()[-1]) == 1
    with cluster.api(user="guest@example.com") as guest:
        assert guest.get("/metrics").status_code == 403


def test_a_wide_tree_does_not_hold_up_another_user(cluster, api, actor):
    worker = actor("worker").always(Reply(hold=threading.Event()))
    lead = actor("lead", tools={"worker": worker})
    wide = api.start(lead.says(calls(*(send("worker", "Dig.") for _ in range(40)))).file)
    wide.send("Go.")
    worker.wait(THREADS)

    with cluster.api(user="guest@example.com") as guest:
        small = guest.create(agent_id=ok(guest.get("/v1/agents"))["data"][0]["id"])
        ok(small.patch(runner_id=wide.get()["runner_id"]))
        assert small.ask("Hello.")

    assert len(worker.requests) == THREADS
    wide.event("stop_session")


@pytest.mark.long
def test_a_tool_that_outlasts_many_leases_runs_once(cluster, api, slow_tool):
    session = api.start(slow_tool.file)
    session.send("Go.")
    until(slow_tool.runs)
    lease = f"SELECT due_at FROM sessions_app_turn WHERE session_id = '{session.id}'"
    first = rows(cluster, lease)[0].due_at

    until(lambda: rows(cluster, lease)[0].due_at > first + 3 * 4)
    slow_tool.release()

    session.settled()
    assert (session.outputs(), slow_tool.runs()) == (["tallied"], 1)


@pytest.mark.parametrize("how", ["lost", "unconfirmed"])
@pytest.mark.parametrize("step", ["tally", "tallied", "Done."])
def test_a_step_whose_commit_breaks_is_stored_once(cluster, api, slow_tool, step, how):
    session = api.start(slow_tool.file)
    slow_tool.release()
    cluster.breaker.at(f'"{step}"', how)

    session.ask("Go.")

    assert cluster.breaker.broke.is_set()
    assert (session.outputs(), session.texts("assistant")) == (["tallied"], ["Done."])
    assert (slow_tool.runs(), len(slow_tool.requests)) == (1, 2)
    (usage,) = session.get()["usage_by_model"].values()
    assert usage["total_tokens"] == 2 * 15


def test_a_lock_is_taken_back_from_a_process_that_hangs(cluster, api, actor):
    session = api.start(actor().always("Stuck.").file)
    cluster.breaker.at('"Stuck."', "withheld")
    session.send("One.")
    assert cluster.breaker.broke.wait(60)

    session.ask("Two.")

    assert session.texts("assistant") == ["Stuck.", "Stuck."]


@pytest.mark.long
def test_results_that_come_while_postgres_is_down_are_kept(cluster, api, actor, slow_tool):
    answered = threading.Event()
    talker = actor().says(Reply("Kept.", hold=answered))
    working, talking = api.start(slow_tool.file), api.start(talker.file)
    working.send("Go."), talking.send("Go.")
    until(slow_tool.runs), talker.wait()

    cluster.postgres.crash()
    slow_tool.release(), answered.set()
    ready = api.get("/ready")
    assert (ready.status_code, ready.json()["checks"]) == (503, {"database": False, "redis": True})
    refused = working.post("/events", {"type": "interrupt"})  # It waits for longer than a lease.
    cluster.postgres.start()

    assert (refused.status_code, refused.json()["error"]["code"]) == (503, "database_unavailable")
    working.settled(), talking.settled()
    assert (working.outputs(), slow_tool.runs()) == (["tallied"], 1)
    assert (talking.texts("assistant"), len(talker.requests)) == (["Kept."], 1)


def test_work_goes_on_while_redis_is_frozen(cluster, api, actor):
    lead = actor("lead", tools={"scout": actor("scout")})
    session = api.start(lead.says(calls(send("scout", "Look.")), "Sent.", "Heard.").file)
    with session.stream() as stream:
        cluster.redis.process.freeze()
        try:
            assert session.ask("Go.") == "Heard."
            stream.wait("response.completed", 2)
            assert ok(api.get("/ready"))["status"] == "degraded"
        finally:
            cluster.redis.process.thaw()


def test_runners_take_messages_again_after_redis_is_restarted(cluster, api, actor):
    """Without them the turns would still run, but each a second late."""
    session = api.start(actor().file)
    cluster.redis.process.stop()
    session.ask("While it is down.")

    cluster.redis.start()

    with redis.Redis.from_url(cluster.redis.url) as broker:
        until(lambda: session.ask("Again.") and "cmdstat_lpush" in broker.info("commandstats"))
        until(lambda: not broker.keys("turns*"))


def test_a_runner_renews_while_its_whole_pool_is_taken(cluster, api):
    ends = "SELECT min(online_until) AS until FROM sessions_app_runner"
    with connect(cluster) as database, database.transaction():
        database.execute("LOCK sessions_app_session")  # Two of the keeper's threads wait for it.
        first = rows(cluster, ends)[0].until

        until(lambda: rows(cluster, ends)[0].until > first + 4)


@pytest.mark.long
def test_runners_that_are_slow_to_renew_still_take_over_from_a_frozen_one(cluster, api, actor):
    late = threading.Event()
    agent = actor().says(Reply("Stale.", hold=late), "Fresh.")
    session = api.start(agent.file)
    session.send("Go.")
    agent.wait()
    frozen = runner_of(cluster, session)
    renewals = "SELECT max(online_until) AS until FROM sessions_app_runner"
    with connect(cluster) as database:
        database.execute(
            "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql "
            "AS 'BEGIN PERFORM pg_sleep(1.4); RETURN NEW; END'; CREATE TRIGGER slow BEFORE UPDATE "
            "ON sessions_app_runner FOR EACH ROW EXECUTE FUNCTION slow()"
        )
        try:
            first = rows(cluster, renewals)[0].until
            until(lambda: rows(cluster, renewals)[0].until > first)
            frozen.freeze()
            late.set()
            session.settled()
        finally:
            frozen.thaw()
            database.execute("DROP FUNCTION slow CASCADE")

    until(lambda: metric(api, "omnigent_runners") == 3)
    assert session.texts("assistant") == ["Fresh."]


def test_a_rolling_restart_fails_no_turn_and_repeats_no_step(cluster, api, slow_tool):
    session = api.start(slow_tool.file)
    session.send("Go.")
    until(slow_tool.runs)
    old = runner_of(cluster, session)

    with ThreadPoolExecutor() as pool:
        ended = pool.submit(old.stop, signal.SIGTERM)
        until(lambda: not ok(api.get(f"/v1/runners/{old.id}/status"))["online"])
        slow_tool.release()
        assert ended.result() == 0

    assert session.settled()["runner_id"] != old.id
    assert (session.outputs(), slow_tool.runs(), len(slow_tool.requests)) == (["tallied"], 1, 2)


def test_a_dead_runners_tree_moves_with_its_workspace(cluster, api, actor):
    writer = actor("writer", os_env={"sandbox": {"write_paths": ["."]}}).says(
        calls(call("sys_os_write", {"path": "plan.txt", "content": "North."})),
        Reply(hold=threading.Event()),
        calls(call("sys_os_read", {"path": "plan.txt"})),
        "Written.",
    )
    lead = actor("lead", tools={"writer": writer}).says(calls(send("writer", "Plan.")))
    session = api.start(lead.file)
    session.send("Go.")
    writer.wait(2)
    dead, before = (
        runner_of(cluster, session),
        metric(api, "omnigent_expired_leases_total", during="model"),
    )

    dead.stop()

    session.wait(lambda now: now["status"] == "idle")
    (child,), (notice,) = session.children(), session.notices()
    assert "Written." in notice
    assert "North." in child.outputs()[1]
    assert child.get()["runner_id"] == session.get()["runner_id"] != dead.id
    until(lambda: metric(api, "omnigent_expired_leases_total", during="model") > before)


def test_deleting_a_session_frees_its_files_and_its_workspace(cluster, api, actor):
    agent = actor(os_env={"sandbox": {"write_paths": ["."]}})
    session = api.start(agent.says(calls(call("sys_os_write", {"path": "a", "content": "b"}))).file)
    ok(session.attach("note.txt", b"Gone soon."))
    session.ask("Write.")
    (file,) = rows(cluster, f"SELECT blob FROM files_file WHERE session_id = '{session.id}'")
    bucket, workspace = cluster.env["OMNIGENT_S3_BUCKET"], cluster.data / "workspaces" / session.id
    assert (file.blob in cluster.s3.keys(bucket), workspace.exists()) == (True, True)

    ok(api.delete(session.path))

    until(lambda: file.blob not in cluster.s3.keys(bucket) and not workspace.exists())

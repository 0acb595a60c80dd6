"""A tree that is locked, or a row that cannot be handled, holds up nothing else that is due."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from sessions_app.lifecycle.sweeping import THREADS
from tests.support.api import ok
from tests.support.database import connect, execute, failing_writes, rows, waiting_for_locks
from tests.support.waiting import until

SET = {"tool": "sys_timer_set", "args": {"seconds": 100_000, "note": "good"}}
EXECUTOR = {"harness": "scripted", "script": [{"calls": [SET]}, {"say": "Set."}]}
AGENT = {"name": "clock", "prompt": "Wait.", "timers": True, "executor": EXECUTOR}
LONG_AGO = "'2020-01-01 00:00:00'"


def with_timer(api):
    session = api.start(AGENT)
    session.ask("Remind me.")
    return session


def make_due(server, *sessions):
    ids = ", ".join(f"'{session.id}'" for session in sessions)
    execute(
        server, f"UPDATE sessions_app_timer SET due_at = {LONG_AGO} WHERE session_id IN ({ids})"
    )


def fired(session, note="good"):
    return sum(f"note: '{note}'" in text for text in session.texts("user"))


def lock(database, session):
    database.execute("SELECT 1 FROM sessions_app_session WHERE id = %s FOR UPDATE", [session.id])


@pytest.mark.parametrize("mode", ["postgres"])
def test_locked_trees_delay_no_other_and_get_their_turn(server, api):
    *busy, free = (with_timer(api) for _ in range(THREADS + 2))

    with connect(server) as database, database.transaction():
        for session in busy:
            lock(database, session)
        make_due(server, *busy)
        until(lambda: waiting_for_locks(server))
        make_due(server, free)
        until(lambda: fired(free))
        assert not any(map(fired, busy))

    until(lambda: all(fired(session) == 1 for session in busy))


@pytest.mark.parametrize("mode", ["postgres"])
def test_a_users_action_waits_for_a_locked_tree(server, person):
    session = with_timer(api := person())
    agent = f"/v1/agents/{session.get()['agent_id']}"
    patient = "SELECT 1 AS n FROM pg_locks WHERE NOT granted AND waitstart < now() - interval '1 s'"

    with ThreadPoolExecutor() as pool, connect(server) as database, database.transaction():
        lock(database, session)
        deletion = pool.submit(api.delete, agent, params={"force": True})
        until(lambda: rows(server, patient))

    assert ok(deletion.result())["deleted"]
    assert api.get(session.path).status_code == 404


@pytest.mark.both_modes
@pytest.mark.long
def test_rows_that_fail_hold_up_no_other_and_are_logged_once(own_server):
    server = own_server().start()
    api = server.api()
    troubled, other = with_timer(api), with_timer(api)
    (timer,) = rows(server, f"SELECT * FROM sessions_app_timer WHERE session_id = '{troubled.id}'")
    same = ", ".join(sorted(vars(timer).keys() - {"id", "note", "due_at"}))
    copies = (
        "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {}) "
        f"INSERT INTO sessions_app_timer (id, note, due_at, {same}) "
        f"SELECT 'bad' || n, 'bad', '2019-01-01 00:00:00', {same} "
        f"FROM numbers, sessions_app_timer WHERE id = '{timer.id}'"
    )

    with failing_writes(server, "INSERT", "item", "CAST(NEW.data AS text) LIKE '%timer bad%'"):
        execute(server, copies.format(1010))
        make_due(server, troubled, other)
        until(lambda: fired(other) and fired(troubled) and "The sweep" in server.output)
        execute(server, "DELETE FROM sessions_app_timer WHERE id <> 'bad1'")

    until(lambda: fired(troubled, "bad"))
    assert fired(troubled) == 1
    assert server.output.count("The sweep") == 1

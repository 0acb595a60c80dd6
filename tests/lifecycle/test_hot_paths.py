"""What the commonest work asks of the database. A change that asks more must say so here."""

from contextlib import contextmanager

import pytest
from django.db import connection
from django.db.models.sql.compiler import SQLCompiler

from omnigent.core.abort import Abort
from runners import turn
from runners.turn_context import TurnContext
from runners.worker import keeper, recovery
from sessions_app import catalog
from sessions_app.accounts import users
from sessions_app.agents import archive
from sessions_app.lifecycle import leases
from sessions_app.models import Session, Turn
from tests.support.api import bundle, message
from tests.support.stepping import bring_runner_online

pytestmark = pytest.mark.django_db(transaction=True)

GROWING = (
    "session",
    "item",
    "searchtext",
    "turn",
    "call",
    "dispatch",
    "event",
    "usage",
    "elicitation",
)
PARTIAL = ("stopping", "cancelling")  # Indexes that are empty except during a stop.
HAS_STATEMENT_TABLE = "SELECT sqlite_compileoption_used('ENABLE_STMTVTAB')"


class Trace(list):
    def __call__(self, execute, sql, parameters, many, context):
        self.append((sql, parameters[0] if many else parameters))
        return execute(sql, parameters, many, context)

    @property
    def commits(self):
        return sum(sql.startswith("BEGIN") for sql, _ in self)

    @property
    def counts(self):
        return {"commits": self.commits, "queries": len(self) - self.commits}

    @property
    def scans(self):
        """The statements that read all of a table which grows."""
        found = []
        for sql, parameters in self:
            if sql.startswith(("SELECT", "UPDATE", "DELETE")):
                plan = connection.cursor().execute(f"EXPLAIN QUERY PLAN {sql}", parameters)
                steps = [row[3].replace("sessions_app_", "").split() for row in plan.fetchall()]
                whole = [step for step in steps if step[0] == "SCAN" and step[-1] not in PARTIAL]
                if any(step[1] in GROWING for step in whole):
                    found.append((sql[sql.index(" FROM ") :], steps))
        return found


@contextmanager
def traced():
    with connection.execute_wrapper(trace := Trace()):
        yield trace


@pytest.fixture
def client(client):
    bring_runner_online()
    token = users.issue_token(users.admin())
    client.defaults |= {"HTTP_HOST": "localhost", "HTTP_AUTHORIZATION": f"Bearer {token}"}
    return client


def scripted(*script):
    return {"executor": {"harness": "scripted", "script": list(script)}}


def team(children):
    sends = [
        {"tool": "sys_session_send", "args": {"agent": "worker", "title": str(n), "args": "Go."}}
        for n in range(children)
    ]
    worker = {"type": "agent", **scripted({"say": "Done."})}
    script = scripted({"calls": sends}, {"after_results": children, "say": "All done."})
    return {**script, "tools": {"worker": worker}}


def start(client, keys, history=0):
    files = archive.unpack(bundle({"name": "lead", "prompt": "Lead.", **keys}))
    agent = catalog.register(users.admin(), catalog.Upload(files, trusted=True))
    body = {"agent_id": agent.id, "initial_items": [message("Earlier.")] * history}
    return client.post("/v1/sessions", body, "application/json").json()["id"]


def ask(client, session_id):
    """Post a message, and run every turn that follows on this thread."""
    queued = Turn.objects.filter(state="queued").order_by("created_at")
    with traced() as trace:
        client.post(f"/v1/sessions/{session_id}/events", message("Go."), "application/json")
    while turn_id := queued.values_list("id", flat=True).first():
        with connection.execute_wrapper(trace):
            lease, open_calls = leases.claim(session_id, turn_id, "runner")
            turn.run(TurnContext(lease, Abort()), open_calls, lambda: False)
    assert Session.objects.get(id=session_id).task_status == "completed"
    return trace


@pytest.mark.parametrize("history", [0, 500])
def test_a_turn(client, history):
    trace = ask(client, start(client, scripted({"say": "Hello."}), history))

    assert trace.counts == {"commits": 3, "queries": 33}
    assert trace.scans == []


def test_each_child_costs_the_same(client):
    one, two, many = (ask(client, start(client, team(size))) for size in (1, 2, 22))

    assert one.counts == {"commits": 9, "queries": 132}
    each = {name: (many.counts[name] - count) / 20 for name, count in two.counts.items()}
    assert each == {"commits": 2, "queries": 62}
    assert many.scans == []


def test_each_task_costs_the_same(client):
    def lead(tasks):
        calls = [{"tool": "task_worker", "args": {"objective": "Go."}}] * tasks
        worker = {
            "type": "agent",
            "call": "task",
            "description": "Works.",
            **scripted({"say": "Done."}),
        }
        return {**scripted({"calls": calls}, {"say": "All done."}), "tools": {"worker": worker}}

    one, two, many = (ask(client, start(client, lead(size))) for size in (1, 2, 22))

    assert one.counts == {"commits": 8, "queries": 114}
    each = {name: (many.counts[name] - count) / 20 for name, count in two.counts.items()}
    assert each == {"commits": 2, "queries": 59}
    assert many.scans == []


def test_a_later_task_builds_no_sql_for_its_calls(client, monkeypatch):
    def lead(tasks):
        steps = [
            {"calls": [{"tool": "task_worker", "args": {"objective": f"Do {n}."}}]}
            for n in range(tasks)
        ]
        worker = {"type": "agent", "call": "task", "description": "W.", **scripted({"say": "Ok."})}
        return {**scripted(*steps, {"say": "All done."}), "tools": {"worker": worker}}

    session_id, tables = start(client, lead(3)), []
    execute = SQLCompiler.execute_sql

    def note_table(compiler, *args, **options):
        tables.append(compiler.query.model.__name__)
        return execute(compiler, *args, **options)

    monkeypatch.setattr(SQLCompiler, "execute_sql", note_table)
    ask(client, session_id)

    assert set(tables) == {"Turn", "Session"}  # Those of `ask` itself.


def test_sqlite_compiles_no_statement_of_a_turn_twice(client):
    """It would, on every run, if a parameter decided whether a partial index applies."""
    if not connection.cursor().execute(HAS_STATEMENT_TABLE).fetchone()[0]:
        pytest.skip("This build of SQLite has no sqlite_stmt table.")

    def recompilations():
        return dict(connection.cursor().execute("SELECT sql, reprep FROM sqlite_stmt").fetchall())

    ask(client, start(client, team(2)))
    session_id, before = start(client, team(2)), recompilations()

    statements = {sql.replace("%s", "?") for sql, _ in ask(client, session_id)}

    after = recompilations()
    assert len(statements & after.keys()) > 30
    assert [sql for sql in statements & before.keys() if after[sql] > before[sql]] == []


def test_starting_a_run(client):
    start(client, scripted({"say": "Hello."}))

    with traced() as trace:
        client.post("/v1/runs", {"agent": "lead", "input": "Go."}, "application/json")

    assert trace.counts == {"commits": 1, "queries": 18}
    assert trace.scans == []


@pytest.mark.parametrize(
    ("route", "queries"),
    [("", 3), ("/{}", 5), ("/{}/items", 3), ("/{}/child_sessions", 4)],
)
def test_a_read(client, route, queries):
    session_id = start(client, team(5))
    ask(client, session_id)

    with traced() as trace:
        assert client.get("/v1/sessions" + route.format(session_id)).status_code == 200

    assert trace.counts == {"commits": 0, "queries": queries}
    assert trace.scans == []


def test_an_idle_keeper_writes_nothing_and_reads_by_index(monkeypatch):
    monkeypatch.delattr(SQLCompiler, "execute_sql")  # Its statements are all prepared.
    with traced() as trace:
        for sweep in (
            *keeper.SWEEPS,
            recovery.requeue_lost_turns,
            lambda: recovery.undelivered_turns("runner"),
        ):
            sweep()

    monkeypatch.undo()
    assert trace.commits == 0
    assert trace.scans == []


@pytest.mark.parametrize("tab", ["", "/timeline"])
def test_a_page_makes_no_query_per_child(client, tab):
    client.force_login(users.admin())
    counts = []
    for size in (2, 12):
        ask(client, session_id := start(client, team(size)))
        with traced() as trace:
            assert client.get(f"/sessions/{session_id}{tab}").text.count('class="node"') == size + 1
        assert trace.scans == []
        counts.append(trace.counts)
    assert counts[0] == counts[1]

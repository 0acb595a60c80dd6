"""Looking into a server's database from outside, and making its writes fail or wait."""

import json
import secrets
import sqlite3
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from types import SimpleNamespace

import psycopg

JSON_COLUMNS = ("data", "usage", "error")


def connect(server):
    if server.postgres:
        return psycopg.connect(server.postgres.url, autocommit=True, connect_timeout=5)
    return sqlite3.connect(server.data / "omnigent.sqlite3", timeout=60, isolation_level=None)


def rows(server, query):
    """The rows as objects, alike on both databases. Times are seconds since the epoch."""
    with closing(connect(server)) as database:
        cursor = database.execute(query)
        names = [column[0] for column in cursor.description]
        return [
            SimpleNamespace(**{name: _value(name, v) for name, v in zip(names, row, strict=True)})
            for row in cursor
        ]


def execute(server, *statements):
    with closing(connect(server)) as database:
        for statement in statements:
            database.execute(statement)


@contextmanager
def failing_writes(server, verb, table, condition="true"):
    """In the block, the database refuses each `verb` whose `NEW` row meets an SQL condition."""
    if server.postgres:
        with _trigger(server, verb, table, condition, "RAISE disk_full"):
            yield
        return
    execute(
        server,
        f"CREATE TRIGGER fail BEFORE {verb} ON sessions_app_{table} WHEN {condition} "
        "BEGIN SELECT abs(-9223372036854775808); END",  # An overflow is an OperationalError.
    )
    try:
        yield
    finally:
        execute(server, "DROP TRIGGER fail")


@contextmanager
def holding_writes(server, table, condition):
    """PostgreSQL only: whoever writes such a row waits, with its locks, until the block ends."""
    key = secrets.randbits(62)
    wait = f"PERFORM pg_advisory_xact_lock_shared({key})"
    with _trigger(server, "INSERT OR UPDATE", table, condition, wait), connect(server) as holder:
        holder.execute(f"SELECT pg_advisory_lock({key})")
        yield


def waiting_for_locks(server, statement=""):
    """PostgreSQL only: how many statements that begin so are waiting for a lock."""
    waiting = rows(server, "SELECT query FROM pg_stat_activity WHERE wait_event_type = 'Lock'")
    return sum(row.query.startswith(statement) for row in waiting)


@contextmanager
def _trigger(server, when, table, condition, action):
    name = f"t{secrets.token_hex(4)}"
    function = f"CREATE OR REPLACE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS"
    execute(
        server,
        f"{function} $$ BEGIN {action}; RETURN NEW; END $$",
        f"CREATE TRIGGER {name} BEFORE {when} ON sessions_app_{table} FOR EACH ROW "
        f"WHEN ({condition}) EXECUTE FUNCTION {name}()",
    )
    try:
        yield
    finally:  # To drop the trigger would wait for the table's lock, and make others wait.
        execute(server, f"{function} $$ BEGIN RETURN NEW; END $$")


def _value(name, value):
    if isinstance(value, str) and name in JSON_COLUMNS:
        return json.loads(value)
    if isinstance(value, str) and name.endswith("_at"):
        value = datetime.fromisoformat(value).replace(tzinfo=UTC)
    return value.timestamp() if isinstance(value, datetime) else value

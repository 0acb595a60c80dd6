"""Looking into a server's database from outside."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from types import SimpleNamespace

import psycopg

JSON_COLUMNS = ("data", "usage", "error", "unseen")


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


def _value(name, value):
    if isinstance(value, str) and name in JSON_COLUMNS:
        return json.loads(value)
    if isinstance(value, str) and name.endswith("_at"):
        value = datetime.fromisoformat(value).replace(tzinfo=UTC)
    return value.timestamp() if isinstance(value, datetime) else value

"""Databases that answer, but cannot do what the server needs."""

import secrets
from contextlib import closing
from urllib.parse import quote

import psycopg
import pytest

from tests.support.services import Postgres
from tests.support.waiting import until


@pytest.fixture(scope="module")
def postgres():
    with closing(Postgres()) as postgres:
        yield postgres


class Database:
    """A new database of the superuser's, and a new user. In SQL, `{0}` is the name of both."""

    def __init__(self, postgres, options=""):
        self.name = f"app_{secrets.token_hex(4)}"
        with psycopg.connect(postgres.url, autocommit=True) as admin:
            admin.execute(f"CREATE USER {self.name}")
            admin.execute(f"CREATE DATABASE {self.name} {options}")
        self.admin_url = postgres.url.removesuffix("postgres") + self.name
        self.url = self.admin_url.replace("omnigent@", f"{self.name}@")

    def run(self, statement):
        with psycopg.connect(self.admin_url, autocommit=True) as admin:
            admin.execute(statement.format(self.name))


def assert_refused(server, *words):
    """By the start, by `restore` and by `doctor`."""
    for command in (["serve", "--port", "0"], ["restore", "unread.tar.gz"], ["doctor"]):
        ended = server.manage(*command)
        said = ended.stdout + ended.stderr
        assert ended.returncode == 1
        assert [word for word in words if word not in said] == [], said
        assert "Traceback" not in said


@pytest.mark.long
def test_a_user_who_cannot_create_tables_is_told_to_own_the_database(postgres, own_server):
    database = Database(postgres)
    database.run("GRANT ALL ON DATABASE {0} TO {0}")
    server = own_server(env={"DATABASE_URL": database.url})

    assert_refused(server, "permission denied for schema public", "ALTER DATABASE name OWNER TO")

    database.run("ALTER DATABASE {0} OWNER TO {0}")
    assert "ok   database" in server.manage("doctor").stdout
    assert server.manage("token").returncode == 0


@pytest.mark.long
def test_another_users_tables_can_be_used_if_granted_but_not_upgraded(postgres, own_server):
    database = Database(postgres)
    server = own_server(env={"DATABASE_URL": database.url})
    assert server.manage("token", env={"DATABASE_URL": database.admin_url}).returncode == 0
    assert "permission denied for table" in server.manage("token").stderr

    database.run("GRANT ALL ON ALL TABLES IN SCHEMA public TO {0}")
    assert server.manage("token").returncode == 0

    database.run("GRANT CREATE ON SCHEMA public TO {0}")
    database.run("DELETE FROM django_migrations WHERE app = 'sessions'")
    assert "which omnigent owns" in server.manage("token").stderr


@pytest.mark.long
def test_a_database_that_is_not_utf8_is_refused(postgres, own_server):
    database = Database(postgres, "ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0")

    assert_refused(own_server(env={"DATABASE_URL": database.admin_url}), "SQL_ASCII", "UTF8")


@pytest.mark.long
def test_a_database_that_becomes_read_only_is_not_ready(postgres, own_server):
    database = Database(postgres)
    server = own_server(env={"DATABASE_URL": database.admin_url}).start()

    database.run("ALTER DATABASE {0} SET default_transaction_read_only = on")
    postgres.disconnect()

    with server.api() as api:
        until(lambda: "read-only" in api.get("/ready").text)
        assert api.get("/ready").status_code == 503
    assert "FAIL database: The database is read-only" in server.manage("doctor").stdout


def test_the_urls_options_apply_beside_the_servers_own(postgres, own_server):
    url = f"{postgres.url}?options={quote('-c statement_timeout=7000')}"
    show = (
        "from django.db import connection\n"
        "for name in ('statement_timeout', 'idle_in_transaction_session_timeout', 'jit'):\n"
        "    print(*connection.cursor().execute(f'SHOW {name}').fetchone())"
    )

    ended = own_server().manage("shell", "--no-imports", "-c", show, env={"DATABASE_URL": url})

    assert ended.stdout.split() == ["7s", "10s", "off"], ended.stderr


def test_an_old_sqlite_is_refused_with_the_version_that_is_needed(own_server, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import sqlite3\nsqlite3.sqlite_version, sqlite3.sqlite_version_info = '3.34.1', (3, 34, 1)"
    )

    assert_refused(own_server(env={"PYTHONPATH": str(tmp_path)}), "SQLite 3.35 or later", "3.34.1")

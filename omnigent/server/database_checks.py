"""Checks that the database has the version, encoding and permissions that the server needs."""

import sqlite3

from django.db import NotSupportedError, ProgrammingError, connection, transaction
from django.db.migrations.executor import MigrationExecutor

from omnigent.core.errors import Invalid
from omnigent.core.ids import new_id
from sessions_app.observability import health

MIN_SQLITE = (3, 35)  # For INSERT ... RETURNING.
NOT_PERMITTED = ("42501", "3F000")  # SQLSTATE: insufficient privilege; no schema to create in.
OWNERSHIP = (
    "The user in DATABASE_URL must own the database and its tables; GRANT ALL ON DATABASE is not "
    "enough. For a new database, run as a superuser: ALTER DATABASE name OWNER TO user."
)


def needs_migrating() -> bool:
    migrations = MigrationExecutor(connection)
    return bool(migrations.migration_plan(migrations.loader.graph.leaf_nodes()))


def require_usable() -> None:
    """Raises `Invalid`, with the cause and its fix. It changes nothing in the database."""
    if connection.vendor == "sqlite":
        _require_recent_sqlite()
        return
    try:
        _require_utf8()
        # Once the tables are current, a user who may only read and write rows is enough.
        if needs_migrating():
            _require_right_to_migrate()
        else:
            health.database()
    except NotSupportedError as error:  # Django's message names the version that it needs.
        raise Invalid(str(error)) from None
    except ProgrammingError as error:
        if getattr(error.__cause__, "sqlstate", None) not in NOT_PERMITTED:
            raise
        raise Invalid(f"PostgreSQL says: {str(error).splitlines()[0]}. {OWNERSHIP}") from None


def _require_recent_sqlite() -> None:
    if sqlite3.sqlite_version_info < MIN_SQLITE:
        raise Invalid(
            f"SQLite {'.'.join(map(str, MIN_SQLITE))} or later is required, and this Python has "
            f"{sqlite3.sqlite_version}. Use a Python with a newer one, or set DATABASE_URL to use "
            "PostgreSQL."
        )


def _require_utf8() -> None:
    with connection.cursor() as cursor:
        cursor.execute("SHOW server_encoding")
        (encoding,) = cursor.fetchone()
    if encoding != "UTF8":
        raise Invalid(
            f"The database's encoding is {encoding}, and UTF8 is required. Create it with: "
            "CREATE DATABASE name OWNER user ENCODING 'UTF8' TEMPLATE template0."
        )


def _require_right_to_migrate() -> None:
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(f"CREATE TABLE omnigent_check_{new_id()} (id integer)")
        cursor.execute(
            "SELECT relname, pg_get_userbyid(relowner) FROM pg_class WHERE relname = ANY(%s) "
            "AND pg_table_is_visible(oid) AND NOT pg_has_role(relowner, 'USAGE') ORDER BY relname",
            [connection.introspection.django_table_names()],
        )
        if found := cursor.fetchone():
            table, owner = found
            raise Invalid(f"Cannot upgrade the table {table}, which {owner} owns. {OWNERSHIP}")
        transaction.set_rollback(True)

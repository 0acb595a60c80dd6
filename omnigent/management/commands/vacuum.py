"""`vacuum`: give the space of deleted rows back to the file system."""

from pathlib import Path
from typing import Any

from django.core.management.base import CommandError
from django.db import OperationalError, connection

from omnigent.management import base
from omnigent.server import startup


class Command(base.Command):
    help = "Shrink the SQLite database after deleting. Writes wait while it runs."

    def handle(self, **_: Any) -> str:
        if connection.vendor != "sqlite":
            raise CommandError("This is for SQLite. On PostgreSQL, use `vacuumdb --full`.")
        startup.prepare()
        before = _size()
        try:
            with connection.cursor() as cursor:
                cursor.execute("VACUUM")
                is_busy = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        except OperationalError as error:
            raise CommandError(f"The database is unchanged: {error}.") from None
        if is_busy:
            raise CommandError("A long read keeps the file from shrinking. Try again.")
        return f"The database went from {before:,.1f} MiB to {_size():,.1f} MiB."


def _size() -> float:
    files = (Path(f"{connection.settings_dict['NAME']}{suffix}") for suffix in ("", "-wal"))
    return sum(file.stat().st_size for file in files if file.exists()) / 2**20

"""`restore`: a backup into an empty database."""

from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from omnigent.core.errors import Invalid
from omnigent.management import base
from omnigent.server import backups
from sessions_app.models import Session


class Command(base.Command):
    help = "Load a backup into a new data folder or, with DATABASE_URL set, into PostgreSQL."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("path", metavar="PATH", type=Path, help="an archive from `backup`")

    def handle(self, *, path: Path, **_: Any) -> str:
        try:
            backups.restore(path)
        except OSError as error:
            raise Invalid(f"Cannot restore {path}: {error}") from None
        return f"Restored {path}. Sessions: {Session.objects.count()}"

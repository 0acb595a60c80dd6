"""`backup`: the data folder as one archive."""

from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from omnigent import backups
from omnigent.core.db import AWAY
from omnigent.core.errors import Invalid
from omnigent.management import base


class Command(base.Command):
    help = "Write the database, the files and the workspaces to one archive. The server may run."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("path", metavar="PATH", type=Path, help="a new .tar.gz file")

    def handle(self, *, path: Path, **_: Any) -> str:
        try:
            backups.write(path)
        except (OSError, *AWAY) as error:
            raise Invalid(f"Cannot write {path}: {error}") from None
        return f"Wrote {path}. It holds API keys, so keep it private."

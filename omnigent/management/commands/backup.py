"""`backup`: the data folder as one archive."""

from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import CommandParser

from omnigent.core.db import TRANSIENT_DB_ERRORS
from omnigent.core.errors import Invalid
from omnigent.management import base
from omnigent.server import backups


class Command(base.Command):
    help = "Write the database, the files and the workspaces to one archive. The server may run."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("path", metavar="PATH", type=Path, help="a new .tar.gz file")
        parser.add_argument(
            "--without-keys",
            action="store_true",
            help="leave out the admin's token and the secret key, which decrypts stored secrets",
        )

    def handle(self, *, path: Path, without_keys: bool, **_: Any) -> str:
        try:
            backups.write(path, with_keys=not without_keys)
        except (OSError, *TRANSIENT_DB_ERRORS) as error:
            raise Invalid(f"Cannot write {path}: {error}") from None
        if without_keys or settings.SECRET_KEY_IS_FROM_ENVIRONMENT:
            return f"Wrote {path}. Keep it private. To restore it, you also need the secret key."
        return f"Wrote {path}. It holds API keys and the key to decrypt them, so keep it private."

"""The base class of our commands."""

from typing import Any

from django.contrib.auth.models import User
from django.core.management.base import BaseCommand, CommandError, CommandParser

from omnigent.client.arguments import DATA_DIR
from omnigent.core.db import TRANSIENT_DB_ERRORS
from omnigent.core.errors import Refusal
from sessions_app.accounts import users


class Command(BaseCommand):
    requires_system_checks: list[str] = []
    suppressed_base_arguments = {
        "--version",
        "--verbosity",
        "--settings",
        "--pythonpath",
        "--traceback",
        "--no-color",
        "--force-color",
    }

    def create_parser(self, prog_name: str, subcommand: str, **options: Any) -> CommandParser:
        parser = super().create_parser(prog_name, subcommand, **options)
        # `omnigent.cli` has already applied it, before the settings were read.
        parser.add_argument("--data-dir", metavar="D", help=DATA_DIR)
        return parser

    def user(self, name: str) -> User:
        """Get or create a user. Creating one is reported, because the name may be a typo."""
        known = name == users.ADMIN or User.objects.filter(username=name).exists()
        user = users.user_named(name)
        if not known:
            self.stderr.write(f"Created the user {name}, who is not an admin.", str)
        return user

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            return super().execute(*args, **options)
        except Refusal as refusal:
            raise CommandError(refusal.message) from None
        except TRANSIENT_DB_ERRORS as error:
            raise CommandError(f"Cannot use the database: {error}. Try `doctor`.") from None

"""What our commands share."""

from typing import Any

from django.contrib.auth.models import User
from django.core.management.base import BaseCommand, CommandError, CommandParser

from omnigent.core.db import AWAY
from omnigent.core.errors import Refusal
from sessions_app import accounts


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
        # `omnigent.cli` has acted on it already, before the settings were read.
        parser.add_argument(
            "--data-dir",
            metavar="D",
            help="the data folder (default: OMNIGENT_DATA_DIR, else your user's)",
        )
        return parser

    def user(self, name: str) -> User:
        """Says so when it makes the user, since the name may be a slip."""
        known = name == accounts.ADMIN or User.objects.filter(username=name).exists()
        user = accounts.user_named(name)
        if not known:
            self.stderr.write(f"Made the user {name}, who is no admin.", str)
        return user

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            return super().execute(*args, **options)
        except Refusal as refusal:
            raise CommandError(refusal.message) from None
        except AWAY as error:
            raise CommandError(f"Cannot use the database: {error}. Try `doctor`.") from None

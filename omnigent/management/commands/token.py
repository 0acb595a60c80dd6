"""`token`: a bearer token for a user."""

from typing import Any

from django.core.management.base import CommandParser

from omnigent.management import base
from omnigent.server import startup
from sessions_app.accounts import users


class Command(base.Command):
    help = "Print a new API token. An unknown name creates a user, who is not an admin."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "name", metavar="NAME", nargs="?", default=users.ADMIN, help="default: the admin"
        )

    def handle(self, *, name: str, **_: Any) -> str:
        startup.prepare()
        return users.issue_token(self.user(name), "command line")

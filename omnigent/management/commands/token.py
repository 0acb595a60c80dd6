"""`token`: a bearer token for a user."""

from typing import Any

from django.core.management.base import CommandParser

from omnigent import startup
from omnigent.management import base
from sessions_app import accounts


class Command(base.Command):
    help = "Print a new API token. A name that is not known becomes a user, who is no admin."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "name", metavar="NAME", nargs="?", default=accounts.ADMIN, help="default: the admin"
        )

    def handle(self, *, name: str, **_: Any) -> str:
        startup.prepare()
        return accounts.issue_token(self.user(name), "command line")

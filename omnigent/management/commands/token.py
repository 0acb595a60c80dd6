"""`token`: a bearer token for a user."""

from typing import Any

from django.core.management.base import CommandParser

from omnigent import startup
from omnigent.management import base
from sessions_app import accounts


class Command(base.Command):
    help = "Print a new API token for a user, who is made, as no admin, if there is none."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "name", metavar="NAME", help=f"the user; the first admin is `{accounts.ADMIN}`"
        )

    def handle(self, *, name: str, **_: Any) -> str:
        startup.prepare()
        return accounts.issue_token(accounts.user_named(name), "command line")

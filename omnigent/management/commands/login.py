"""`login`: a one-time login link."""

from typing import Any

from django.conf import settings
from django.core.management.base import CommandParser

from omnigent import datadir, startup
from omnigent.management import base
from sessions_app import accounts


class Command(base.Command):
    help = "Print a link that logs a user in, once, within a day."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "name", metavar="NAME", nargs="?", default=accounts.ADMIN, help="default: the admin"
        )

    def handle(self, *, name: str, **_: Any) -> str:
        startup.prepare()
        url = datadir.last_url(settings.DATA_DIR) or f"http://127.0.0.1:{settings.PORT}"
        return accounts.login_link(url, self.user(name))

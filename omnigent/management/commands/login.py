"""`login`: a one-time login link."""

from typing import Any

from django.conf import settings
from django.core.management.base import CommandParser

from omnigent.management import base
from omnigent.server import data_folder, startup
from sessions_app.accounts import users


class Command(base.Command):
    help = "Print a link that logs a user in, once, within a day."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "name", metavar="NAME", nargs="?", default=users.ADMIN, help="default: the admin"
        )

    def handle(self, *, name: str, **_: Any) -> str:
        startup.prepare()
        url = data_folder.last_url(settings.DATA_DIR) or f"http://127.0.0.1:{settings.PORT}"
        return users.login_link(url, self.user(name))

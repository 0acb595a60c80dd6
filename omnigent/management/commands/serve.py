"""`serve`: the API, the pages and, unless told otherwise, a runner."""

import ipaddress
from typing import Any

from django.conf import settings
from django.core.management.base import CommandParser
from django.db import close_old_connections

from omnigent.core.errors import Invalid
from omnigent.management import base
from omnigent.server import serving
from sessions_app.accounts import users


class Command(base.Command):
    help = "Start the server. Ctrl-C stops it, and the next start resumes the open turns."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--host", metavar="H", default="127.0.0.1", help="default: loopback")
        parser.add_argument(
            "--port",
            metavar="P",
            type=int,
            default=settings.PORT,
            help="default: OMNIGENT_PORT, else 8000",
        )
        parser.add_argument(
            "--no-auth", action="store_true", help="make every request the admin's; loopback only"
        )
        parser.add_argument(
            "--no-runner", action="store_true", help="leave turns to `runner` processes"
        )

    def handle(self, *, host: str, port: int, no_auth: bool, no_runner: bool, **_: Any) -> None:
        if no_auth and not _is_loopback(host):
            raise Invalid(f"--no-auth is for loopback only, and {host} is not.")
        settings.AUTH_REQUIRED = not no_auth
        settings.ALLOWED_HOSTS.append(f"[{host}]" if ":" in host else host)
        wait_for_stop = serving.install_stop_handler()
        with serving.hosted(host, port, runner=not no_runner) as url:
            self.stdout.write(f"Serving on {url}, with data in {settings.DATA_DIR}")
            if no_auth:
                self.stdout.write("Authentication is off: anyone on this machine is the admin.")
            else:
                self.stdout.write(f"The admin's API token is in {settings.DATA_DIR / 'token'}")
                if (admin := users.admin()).last_login is None:
                    self.stdout.write(f"Log in, once, with {users.login_link(url, admin)}")
                else:
                    self.stdout.write("The `login` command prints a new login link")
            self.stdout.flush()
            close_old_connections()
            wait_for_stop()
        serving.exit_soon(0)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"

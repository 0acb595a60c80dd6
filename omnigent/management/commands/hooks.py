"""`hooks`: the settings that connect an agent in a terminal to this server."""

import json
from typing import Any

from django.conf import settings
from django.core.management.base import CommandParser

from omnigent.management import base
from omnigent.server import data_folder, startup
from sessions_app.accounts import users
from sessions_app.coordination import environments, operations
from sessions_app.coordination.claude import settings as claude


class Command(base.Command):
    help = "Print the settings that connect Claude Code to this server. They hold a new token."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("program", choices=["claude"], help="the program to connect")
        parser.add_argument(
            "--user", metavar="NAME", default=users.ADMIN, help="who owns the sessions"
        )
        parser.add_argument(
            "--environment",
            metavar="NAME",
            help="where they start; it is created if it does not exist",
        )
        parser.add_argument("--url", help="the server's address (default: where it last listened)")
        parser.add_argument(
            "--mcp", action="store_true", help="print the MCP server's entry instead of the hooks"
        )

    def handle(self, *, user: str, environment: str | None, url: str | None, **more: Any) -> str:
        startup.prepare()
        owner = self.user(user)
        if environment and not environments.lookup(owner, environment):
            environment = operations.run("environment.create", owner, name=environment).name
        url = url or settings.PUBLIC_URL or data_folder.last_url(settings.DATA_DIR)
        url = (url or f"http://127.0.0.1:{settings.PORT}").rstrip("/")
        token = users.issue_token(owner, "Claude Code")
        printed = claude.mcp(url, token) if more["mcp"] else claude.hooks(url, token, environment)
        return json.dumps(printed, indent=2)

"""`install`: an agent for everyone."""

from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from omnigent.client import arguments, local_agents
from omnigent.management import base
from omnigent.server import startup
from sessions_app import catalog
from sessions_app.accounts import users


class Command(base.Command):
    help = "Install an agent for everyone, or a new version of it. Each ${VAR} is filled in."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "path", metavar="PATH", type=Path, help="a YAML file, a bundle's folder or an archive"
        )
        arguments.add_allow_mcp(parser)

    def handle(self, *, path: Path, allow_mcp: list[str], **_: Any) -> str:
        choices = local_agents.Choices(allowed_servers=allow_mcp, may_ask=True)
        files, _folder = local_agents.read(path, choices)
        startup.prepare()
        agent = catalog.install(files, users.admin())
        for warning in agent.definition().warnings:
            self.stderr.write(f"Warning: {warning}")
        return f"Installed {agent.name}, version {agent.version}, as {agent.id}"

"""`install`: an agent for everyone."""

import os
from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from omnigent import startup
from omnigent.management import base
from sessions_app import catalog
from sessions_app.agents import archive, variables


class Command(base.Command):
    help = "Install an agent for everyone, or a new version of it. Each ${VAR} is filled in."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "path", metavar="PATH", type=Path, help="a YAML file, a bundle's folder or an archive"
        )

    def handle(self, *, path: Path, **_: Any) -> str:
        files = variables.expand(archive.read_path(path), os.environ)
        startup.prepare()
        agent = catalog.install(files)
        for warning in agent.definition().warnings:
            self.stderr.write(f"Warning: {warning}")
        return f"Installed {agent.name}, version {agent.version}, as {agent.id}"

"""Runs a command of the terminal client against the data folder's server."""

import sys
from argparse import Namespace
from contextlib import redirect_stdout
from importlib import import_module
from typing import Any

from django.core.management.base import CommandError, CommandParser

from omnigent.client.arguments import COMMANDS
from omnigent.client.display import printable
from omnigent.core.errors import Refusal
from omnigent.management import base
from omnigent.server import serving
from omnigent.server.local_connection import LocalConnection


class TerminalCommand(base.Command):
    """With a remote server, `omnigent.cli` runs the client without coming here."""

    name: str
    runs_turns = True

    def __init_subclass__(cls) -> None:
        cls.help = COMMANDS[cls.name].help

    def add_arguments(self, parser: CommandParser) -> None:
        COMMANDS[self.name].add_arguments(parser)

    def handle(self, **options: Any) -> None:
        if options["server"] is not None:
            raise CommandError("--server works only through `omnigent` or `manage.py`.")
        try:
            with (
                LocalConnection(runs_turns=self.runs_turns) as server,
                redirect_stdout(options.get("stdout") or sys.stdout),  # From `call_command`.
            ):
                import_module(f"omnigent.client.{self.name}").main(server, Namespace(**options))
        except Refusal as refusal:
            serving.exit_soon(1)
            raise CommandError(printable(refusal.message)) from None
        self.stdout.flush()
        serving.exit_soon(0)

"""`run` on this machine's data folder: one prompt to a team."""

from omnigent.management.terminal import TerminalCommand


class Command(TerminalCommand):
    name = "run"

"""`sessions` on this machine's data folder: listing and searching."""

from omnigent.management.terminal import TerminalCommand


class Command(TerminalCommand):
    name = "sessions"
    runs_turns = False

"""`attach` on this machine's data folder: joining a session."""

from omnigent.management.terminal import TerminalCommand


class Command(TerminalCommand):
    name = "attach"

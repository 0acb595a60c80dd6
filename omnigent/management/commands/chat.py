"""`chat` on this machine's data folder: a conversation with an agent."""

from omnigent.management.terminal import TerminalCommand


class Command(TerminalCommand):
    name = "chat"

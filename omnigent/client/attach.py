"""`attach`: joining a session that exists."""

from argparse import Namespace

from omnigent.client import screen
from omnigent.client.connection import Connection
from omnigent.client.controller import Controller


def main(server: Connection, options: Namespace) -> None:
    with Controller(server, screen.say) as chat:
        chat.join(options.session)
        screen.interact(chat, is_guest=True)

"""`rotate_key`: encrypt the stored secrets with a new key."""

from typing import Any

from django.conf import settings
from django.core.management.base import CommandParser

from omnigent.management import base
from omnigent.server import key_rotation, startup


class Command(base.Command):
    help = (
        "Encrypt the stored secrets with a new key. If OMNIGENT_SECRET_KEY is set, that is the new "
        "key, and the old one goes in OMNIGENT_SECRET_KEY_FALLBACKS."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--discard-unreadable",
            action="store_true",
            help="if a key is lost for good: delete the secrets, provider keys and agent files "
            "that it encrypted, so that the server can start",
        )

    def handle(self, *, discard_unreadable: bool, **_: Any) -> str:
        if discard_unreadable:
            startup.migrate()
            for lost in key_rotation.discard_unreadable():
                self.stdout.write(f"Discarded {lost}")
        startup.prepare()
        count = key_rotation.rotate()
        key = "OMNIGENT_SECRET_KEY"
        if not settings.SECRET_KEY_IS_FROM_ENVIRONMENT:
            key = f"a new key in {settings.DATA_DIR / 'secret_key'}"
        return f"Everything is now encrypted with {key}. Rows rewritten: {count}"

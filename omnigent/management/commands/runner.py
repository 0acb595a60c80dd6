"""`runner`: a Celery worker process."""

from typing import Any

from django.conf import settings
from django.core.management.base import CommandParser

from omnigent import hosting, startup
from omnigent.core.errors import Invalid
from omnigent.management import base
from runners import worker
from sessions_app import metrics


class Command(base.Command):
    help = "Run turns for servers that share REDIS_URL and the database. Start as many as you need."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--id",
            dest="runner_id",
            metavar="ID",
            help="a name that no other live runner has (default: a new one)",
        )

    def handle(self, *, runner_id: str | None, **_: Any) -> None:
        if not settings.REDIS_URL:
            raise Invalid("Set REDIS_URL. Without it, `serve` runs the turns itself.")
        await_stop = hosting.stop_signal()
        startup.prepare()
        with metrics.reporting(), worker.running(runner_id) as runner_id:
            self.stdout.write(f"Runner {runner_id} is online")
            self.stdout.flush()
            await_stop()
        hosting.exit_soon(0)

"""`runner`: a Celery worker process."""

from typing import Any

from django.conf import settings
from django.core.management.base import CommandParser

from omnigent.core.errors import Invalid
from omnigent.management import base
from omnigent.server import serving, startup
from runners.worker import celery_worker
from sessions_app.observability import metrics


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
        wait_for_stop = serving.install_stop_handler()
        startup.prepare()
        startup.warn_if_redis_fails()
        with metrics.reporting(), celery_worker.running(runner_id) as runner_id:
            self.stdout.write(f"Runner {runner_id} is online")
            self.stdout.flush()
            wait_for_stop()
        serving.exit_soon(0)

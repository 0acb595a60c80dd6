"""A connection to the data folder's server: the running one, or else one in this process."""

import time
from contextlib import suppress
from typing import Self

import httpx2
from django.conf import settings

from omnigent.client.connection import Connection
from omnigent.core.errors import Conflict, Unavailable
from omnigent.server import data_folder, serving, startup
from sessions_app.models import Runner

CONNECT_SECONDS = 60  # How long to wait for a server that is starting or stopping.


class LocalConnection(Connection):
    is_remote = False

    def __init__(self, *, runs_turns: bool) -> None:
        """A command that only reads must not resume open turns, and then drop them as it exits."""
        super().__init__()
        self._runs_turns = runs_turns
        self._hosted_at: str | None = None

    def __enter__(self) -> Self:
        self.reconnect()
        return self

    def reconnect(self) -> None:
        deadline = time.monotonic() + CONNECT_SECONDS
        while time.monotonic() < deadline:
            if url := self._host() or data_folder.last_url(settings.DATA_DIR):
                self.use(url, (settings.DATA_DIR / "token").read_text().strip())
                self.browser_url = None if self._hosted_at else settings.PUBLIC_URL or url
                with suppress(httpx2.TransportError):
                    self.http.get("/health")
                    return
            time.sleep(0.2)
        raise Unavailable(f"The server that holds {settings.DATA_DIR} does not answer.")

    def _host(self) -> str | None:
        if self._hosted_at is None:
            runner = self._runs_turns
            if settings.REDIS_URL:  # Any web process will do, so only the runners are reused.
                startup.prepare()
                runner = runner and not Runner.live().exists()
            with suppress(Conflict):
                server = serving.hosted(
                    "127.0.0.1", 0, runner=runner, announce=runner and not settings.REDIS_URL
                )
                self._hosted_at = self.enter_context(server)
        return self._hosted_at

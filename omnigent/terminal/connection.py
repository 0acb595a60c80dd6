"""The data folder's server: the one that is running, or else one in this process."""

import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import Any

import httpx2
from django.conf import settings

from omnigent import datadir, hosting, startup
from omnigent.core.errors import Conflict, Refusal, Unavailable
from omnigent.core.text import Json
from sessions_app.models import Runner

PATIENCE = 60  # Seconds to wait for a server that is starting or stopping.


class Connection(ExitStack):
    borrowed: str | None  # The server's address, if it is another process.

    def __enter__(self) -> "Connection":
        self._hosted_at: str | None = None
        self._connect()
        return self

    def _connect(self) -> None:
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            if url := self._host() or datadir.last_url(settings.DATA_DIR):
                self.borrowed = None if self._hosted_at else url
                token = (settings.DATA_DIR / "token").read_text().strip()
                headers = {"Authorization": f"Bearer {token}"}
                client = httpx2.Client(
                    base_url=url, headers=headers, timeout=120, trust_env=False, verify=False
                )
                self._http = self.enter_context(client)
                with suppress(httpx2.TransportError):
                    client.get("/health")
                    return
            time.sleep(0.2)
        raise Unavailable(f"The server that holds {settings.DATA_DIR} does not answer.")

    def _host(self) -> str | None:
        if self._hosted_at is None:
            runner = True
            if settings.REDIS_URL:  # Any web process will do, so only the runners are borrowed.
                startup.prepare()
                runner = not Runner.live().exists()
            with suppress(Conflict):
                server = hosting.hosted(
                    "127.0.0.1", 0, runner=runner, announce=not settings.REDIS_URL
                )
                self._hosted_at = self.enter_context(server)
        return self._hosted_at

    def call(self, method: str, path: str, **options: Any) -> Json:
        """Raises the server's refusal."""
        try:
            response = self._http.request(method, path, **options)
        except httpx2.TransportError as error:
            raise Unavailable(f"The server does not answer: {error}") from None
        body = response.json()
        if response.is_error:
            raise Refusal(body["error"]["message"] if "error" in body else json.dumps(body))
        return body

    def events(self, session_id: str) -> Iterator[Json]:
        """Every event of a tree from its first, also across a restart of the server."""
        last = 0
        while True:
            path = f"/v1/sessions/{session_id}/stream?tree=true&after={last}"
            with suppress(httpx2.TransportError), self._http.stream("GET", path) as response:
                for line in response.iter_lines():
                    if line == "data: [DONE]" or response.is_client_error:
                        raise Refusal("The session was deleted.")
                    if line.startswith("data: "):
                        event = json.loads(line.removeprefix("data: "))
                        last = event.get("sequence_number", last)
                        yield event
            time.sleep(0.2)
            self._connect()

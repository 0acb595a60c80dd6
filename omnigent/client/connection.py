"""Requests to a server, and its event stream, across dropped connections."""

import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from urllib.parse import quote

import httpx2

from omnigent.core.errors import Invalid, NotFound, Refusal, Unauthorized, Unavailable
from omnigent.core.text import Json

RECONNECT_SECONDS = 300
LONGEST_PAUSE = 3
CLONE_TIMEOUT = httpx2.Timeout(10, read=700)  # Longer than the server allows git.
STREAM_TIMEOUT = httpx2.Timeout(10, read=50)  # The server sends a heartbeat every 15 s.
GATEWAY_ERRORS = (502, 503, 504)
LOOPBACK = ("localhost", "127.0.0.1", "::1")
# The types of the two events that `Connection.events` adds to the server's.
LOST, RESTORED = "connection.lost", "connection.restored"


class Unreachable(Unavailable):
    """The request may succeed if it is sent again."""


def session_path(session_id: str) -> str:
    return f"/v1/sessions/{quote(session_id, safe='')}"


class Connection(ExitStack):
    is_remote = True
    url: str
    browser_url: str | None  # None if the server ends with this process.
    http: httpx2.Client

    def use(self, url: str, token: str) -> None:
        address = httpx2.URL(url)
        self.url = self.browser_url = url
        self._has_token = bool(token)
        client = httpx2.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=httpx2.Timeout(120, connect=10),
            trust_env=self.is_remote
            and (address.scheme == "https" or address.host not in LOOPBACK),
            verify=address.scheme == "https",  # Loading the certificates takes time.
        )
        self.http = self.enter_context(client)

    @property
    def is_on_this_machine(self) -> bool:
        return not self.is_remote or self.http.base_url.host in LOOPBACK

    def reconnect(self) -> None:
        """Find the server again. A remote one keeps its address."""

    def page(self, session_id: str) -> str | None:
        return self.browser_url and f"{self.browser_url}/sessions/{session_id}"

    def call(self, method: str, path: str, **options: Any) -> Json:
        """Raises the server's refusal."""
        with self.response(method, path, **options) as response:
            try:
                return json.loads(response.read())
            except ValueError:
                raise self._not_our_api(response) from None

    def call_with_retry(self, method: str, path: str, **options: Any) -> Json:
        """`call` for a request that is safe to repeat."""
        pauses = _pauses(RECONNECT_SECONDS)
        while True:
            try:
                return self.call(method, path, **options)
            except Unreachable:
                if (pause := next(pauses, None)) is None:
                    raise
            time.sleep(pause)
            self.reconnect()

    def rows(self, path: str, **params: Any) -> Iterator[Json]:
        """Every row of a list, page by page."""
        params = {"limit": 1000, **params}
        while True:
            page = self.call("GET", path, params=params)
            yield from page["data"]
            if not page["has_more"]:
                return
            params["after"] = page["last_id"]

    @contextmanager
    def response(self, method: str, path: str, **options: Any) -> Iterator[httpx2.Response]:
        """A successful response, whose body has not been read."""
        try:
            with self.http.stream(method, path, **options) as response:
                if not response.is_success:
                    response.read()
                    raise self._refusal(response)
                yield response
        except httpx2.RequestError as error:
            raise Unreachable(f"The server at {self.url} does not answer: {error}") from None

    def _refusal(self, response: httpx2.Response) -> Refusal:
        body, status = None, response.status_code
        with suppress(ValueError):
            body = response.json()
        match body:
            case _ if status == 401:
                cause = "refuses the token" if self._has_token else "needs a token"
                return Unauthorized(
                    f"The server at {self.url} {cause}. Set OMNIGENT_TOKEN to one that "
                    "`omnigent token NAME` prints on the server."
                )
            case {"error": {"code": "database_unavailable" | "too_many_streams", "message": text}}:
                return Unreachable(text)
            case {"error": {"message": text}}:
                return NotFound(text) if status == 404 else Refusal(text)
            case {"detail": [*problems]}:
                causes = (f"{'.'.join(map(str, p['loc']))}: {p['msg']}" for p in problems)
                return Invalid(" ".join(causes))
            case _ if status in GATEWAY_ERRORS:
                return Unreachable(f"The server at {self.url} does not answer: HTTP {status}")
        return self._not_our_api(response)

    def _not_our_api(self, response: httpx2.Response) -> Refusal:
        moved = response.headers.get("Location")
        answer = f"a redirect to {moved}" if moved else f"HTTP {response.status_code}"
        return Refusal(
            f"{self.url} answered with {answer}, not as this API does. Check the address."
        )

    def events(
        self, session_id: str, after: int | None, patience: float = RECONNECT_SECONDS
    ) -> Iterator[Json]:
        """Each event of a tree once, from `after` or from now, until the connection is closed.

        Raises `Unreachable` once the server has been away for `patience` seconds.
        """
        path, pauses = f"{session_path(session_id)}/stream", None
        while not self.http.is_closed:
            params: Json = {"tree": True, "draft_of": session_id}
            if after is not None:
                params["after"] = after
            failure = Unreachable(f"The server at {self.url} closed the stream.")
            try:
                for event, number in self._stream(path, params):
                    if pauses:
                        pauses = None
                        yield {"type": RESTORED}
                    after = event.get("last_event_id") if after is None else after
                    after = after if number is None else number
                    yield event
            except Unreachable as error:
                failure = error
            if pauses is None:
                pauses = _pauses(patience)
                yield {"type": LOST}
            if (pause := next(pauses, None)) is None:
                raise failure
            time.sleep(pause)
            if not self.http.is_closed:
                self.reconnect()

    def _stream(self, path: str, params: Json) -> Iterator[tuple[Json, int | None]]:
        with self.response("GET", path, params=params, timeout=STREAM_TIMEOUT) as response:
            fields: dict[str, str] = {}
            for line in response.iter_lines():
                if line:
                    name, _, value = line.partition(": ")
                    fields[name] = value
                elif fields.get("data") == "[DONE]":
                    raise NotFound("The session was deleted, or is no longer shared with you.")
                elif "data" in fields:
                    yield json.loads(fields["data"]), int(fields["id"]) if "id" in fields else None
                    fields = {}


def _pauses(seconds: float) -> Iterator[float]:
    deadline, pause = time.monotonic() + seconds, 0.2
    while time.monotonic() < deadline:
        yield pause
        pause = min(pause * 1.5, LONGEST_PAUSE)


def remote(url: str, token: str) -> Connection:
    """Connect to a server, and check the address and the token."""
    try:
        address = httpx2.URL(url)
    except httpx2.InvalidURL:
        address = httpx2.URL()
    has_extras = address.userinfo or address.query or address.fragment
    has_bad_port = not 0 <= (address.port or 0) < 2**16
    if address.scheme not in ("http", "https") or not address.host or has_extras or has_bad_port:
        raise Invalid("--server or OMNIGENT_URL must look like https://agents.example.com")
    if not (token.isascii() and token.isprintable()):
        raise Invalid("OMNIGENT_TOKEN has characters that no token has. Copy it again.")
    server = Connection()
    server.use(url.rstrip("/"), token)
    try:
        is_ours = "user_id" in server.call("GET", "/v1/me", timeout=10)
    except NotFound:
        is_ours = False
    if not is_ours:
        raise Invalid(f"There is no API at {server.url}/v1. Give the address with no path.")
    return server

"""Newline-delimited JSON-RPC, which Codex, ACP and MCP all use."""

import json
import threading
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import IO, Any

from omnigent.core.text import Json

MAX_LINE_BYTES = 100 * 2**20

# Gets a method, its params, and a function that answers it at any time and from any thread.
# Returns False for a method that it does not know.
Handler = Callable[[str, Json, Callable[[Json], None]], bool]


class RpcError(Exception):
    pass


class Peer:
    """Messages are handled in their order, by the thread that is waiting for one."""

    def __init__(
        self, incoming: IO[bytes] | None, outgoing: IO[bytes] | None, handle: Handler
    ) -> None:
        assert incoming
        assert outgoing
        self._incoming, self._outgoing, self._handle = incoming, outgoing, handle
        self._ids = count(1)
        self._writing = threading.Lock()

    def request(self, method: str, **params: Any) -> Json:
        self.send(id=(request_id := next(self._ids)), method=method, params=params)
        while "method" in (message := self.receive()) or message.get("id") != request_id:
            pass
        if error := message.get("error"):
            raise RpcError(f"{error.get('message')} {error.get('data') or ''}".strip())
        return message.get("result") or {}

    def send(self, **message: Any) -> None:
        """Write errors are ignored, because `receive` reports a peer that has exited."""
        with self._writing, suppress(OSError, ValueError):
            self._outgoing.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            self._outgoing.flush()

    def receive(self) -> Json:
        """Read one message, and handle it unless it is an answer. Raises `EOFError`."""
        if not (line := self._incoming.readline(MAX_LINE_BYTES)):
            raise EOFError("it exited.")
        if len(line) == MAX_LINE_BYTES:
            raise RpcError(f"it sent a message of more than {MAX_LINE_BYTES >> 20} MiB.")
        try:
            message = {**json.loads(line)}
        except (ValueError, TypeError):  # Some programs also log to stdout.
            return {}
        if method := message.get("method"):
            params, request_id = message.get("params") or {}, message.get("id")
            known = self._handle(
                method, params, lambda result: self.send(id=request_id, result=result)
            )
            if not known and request_id is not None:
                self.send(
                    id=request_id, error={"code": -32601, "message": f"{method} is not supported"}
                )
        return message

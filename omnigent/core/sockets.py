"""Serves sockets on threads, until either side closes them or an abort is triggered."""

import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from omnigent.core.abort import Abort, Aborted

Serve = Callable[[socket.socket], None]


class SocketThreads:
    def __init__(self, stopped: Abort, limit: int = sys.maxsize) -> None:
        """Connections beyond `limit` wait until another one closes."""
        self._stopped, self._slots = stopped, threading.Semaphore(limit)

    def listen(self, listener: socket.socket, serve: Serve) -> None:
        def accept(listener: socket.socket) -> None:
            while self._slots.acquire():
                self.start(listener.accept()[0], serve, self._slots.release)

        self.start(listener, accept)

    def adopt(self, handover: socket.socket, serve: Serve) -> None:
        """Listen on the socket that a sandbox sends over `handover`."""
        for descriptor in socket.recv_fds(handover, 1, 1)[1]:
            self.listen(socket.socket(fileno=descriptor), serve)

    def start(
        self, held: socket.socket, serve: Serve, then: Callable[[], None] = lambda: None
    ) -> None:
        def shut() -> None:
            with suppress(OSError):
                held.shutdown(socket.SHUT_RDWR)

        def run() -> None:
            try:
                with held, suppress(OSError, Aborted), self._stopped.on_trigger(shut):
                    serve(held)
            finally:
                then()

        threading.Thread(target=run, daemon=True).start()

"""Celery's in-memory broker, woken by a message instead of polling for one."""

import threading
from queue import Empty
from typing import Any

from kombu.transport import memory

_arrived = threading.Event()


class Channel(memory.Channel):
    def _put(self, queue: str, message: Any, **options: Any) -> None:
        super()._put(queue, message, **options)
        _arrived.set()


class Transport(memory.Transport):
    Channel = Channel

    def drain_events(self, connection: Any, timeout: float | None = None, **_: Any) -> None:
        queues: Any = self.cycle
        while True:
            _arrived.clear()
            try:
                queues.get(self._deliver, timeout=timeout)
            except Empty:
                if not _arrived.wait(timeout):
                    raise TimeoutError from None
            else:
                return

"""Cancels work that is blocked on a socket, a process or a timer in another thread."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Aborted(BaseException):
    """The work is no longer wanted. Not an `Exception`, so that no error handler swallows it."""


class Abort:
    def __init__(self) -> None:
        self._event = threading.Event()
        self._lock = threading.Lock()
        self._callbacks: list[Callable[[], object]] = []

    def trigger(self) -> None:
        with self._lock:
            self._event.set()
            for callback in self._callbacks:
                callback()

    @property
    def triggered(self) -> bool:
        return self._event.is_set()

    def check(self) -> None:
        if self.triggered:
            raise Aborted

    def sleep(self, seconds: float) -> None:
        if self._event.wait(seconds):
            raise Aborted

    @contextmanager
    def on_trigger(self, unblock: Callable[[], object]) -> Iterator[None]:
        """Call `unblock` if an abort is triggered during the block, which then raises `Aborted`.

        `unblock` runs on the aborting thread, and must neither block nor raise.
        """
        with self._lock:
            self.check()
            self._callbacks.append(unblock)
        try:
            yield
        finally:
            with self._lock:
                self._callbacks.remove(unblock)
            self.check()

"""A pool of threads that shrinks again after a burst, which the standard one never does."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from django.conf import settings
from django.db import connections

Job = tuple[Future[Any], Callable[[], Any]]


class ShrinkingPool(Executor):
    def __init__(self, limit: int, name: str) -> None:
        self._unstarted, self._name = limit, name
        self._lock = threading.Lock()
        self._backlog: deque[Job] = deque()
        self._idle: list[SimpleQueue[Job]] = []  # Newest first, so that the others can exit.

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        job: Job = Future(), partial(function, *args, **kwargs)
        with self._lock:
            if self._idle:
                self._idle.pop().put(job)
            elif self._unstarted:
                inbox = SimpleQueue[Job]()
                inbox.put(job)
                threading.Thread(
                    target=self._work, args=[inbox], name=self._name, daemon=True
                ).start()
                self._unstarted -= 1
            else:
                self._backlog.append(job)
        return job[0]

    def _work(self, inbox: SimpleQueue[Job]) -> None:
        while True:
            try:
                _run(*inbox.get(timeout=settings.IDLE_SECONDS))
            except Empty:
                with self._lock:
                    if inbox not in self._idle:  # A job came at the last moment.
                        continue
                    self._idle.remove(inbox)
                    self._unstarted += 1
                connections.close_all()
                return
            with self._lock:
                if self._backlog:
                    inbox.put(self._backlog.popleft())
                else:
                    self._idle.append(inbox)


def _run(future: Future[Any], function: Callable[[], Any]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

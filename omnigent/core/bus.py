"""Live messages between threads, and through Redis between processes.

Delivery is not promised: what matters is also in the database. A subscriber is called with None
when it may have missed something.
"""

import json
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from django.conf import settings

log = logging.getLogger(__name__)

Subscriber = Callable[[Any], None]
ABORTS = "abort:turns"  # Carries lists of turn ids.


def tree_topic(root_id: str) -> str:
    return f"tree:{root_id}"


def drafts_topic(session_id: str) -> str:
    return f"drafts:{session_id}"


class Bus:
    """Topics are named `family:key`. Subscribers run on another's thread, and must not block."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._subscribers: dict[str, tuple[Subscriber, ...]] = {}

    def publish(self, topic: str, message: Any) -> None:
        self._deliver(topic, message)

    def attempt(self, send: Callable[[], object]) -> None:
        """Send something that may be lost, such as a message to the broker. Never raises."""
        send()

    @contextmanager
    def subscribe(self, topic: str, subscriber: Subscriber) -> Iterator[None]:
        with self._lock:
            self._subscribers[topic] = (*self._subscribers.get(topic, ()), subscriber)
            self._listen(topic.partition(":")[0])
        try:
            yield
        finally:
            with self._lock:
                if others := tuple(s for s in self._subscribers[topic] if s is not subscriber):
                    self._subscribers[topic] = others
                else:
                    del self._subscribers[topic]

    def _listen(self, family: str) -> None:
        """Start hearing other processes' messages of this family."""

    def _deliver(self, topic: str, message: Any) -> None:
        for subscriber in self._subscribers.get(topic, ()):
            subscriber(message)


class RedisBus(Bus):
    """One connection per family that this process listens to."""

    PAUSE = 0.5

    def __init__(self, url: str) -> None:
        import redis

        super().__init__()
        pool = redis.BlockingConnectionPool.from_url(
            url, socket_connect_timeout=1, socket_timeout=1, health_check_interval=10
        )
        self._redis, self._errors = redis.Redis(connection_pool=pool), redis.RedisError
        self._families: set[str] = set()
        self._down = threading.Lock()

    def publish(self, topic: str, message: Any) -> None:
        self.attempt(lambda: self._redis.publish(topic, json.dumps(message)))

    def attempt(self, send: Callable[[], object]) -> None:
        """After one failure nobody waits for Redis, until a thread has seen it answer again."""
        if self._down.locked():
            return
        try:
            send()
        except Exception as error:  # Celery wraps Redis's errors in several of its own.
            if self._down.acquire(blocking=False):
                log.warning("Cannot reach Redis, so work goes on more slowly: %s", error)
                threading.Thread(target=self._await_return, name="bus", daemon=True).start()

    def _await_return(self) -> None:
        while True:
            try:
                self._redis.ping()
            except self._errors:
                time.sleep(self.PAUSE)
            else:
                self._down.release()
                return

    def _listen(self, family: str) -> None:
        if family not in self._families:
            self._families.add(family)
            threading.Thread(target=self._relay, args=[family], name="bus", daemon=True).start()

    def _relay(self, family: str) -> None:
        while True:
            try:
                with self._redis.pubsub() as listener:
                    listener.psubscribe(f"{family}:*")
                    while True:
                        if heard := listener.get_message(timeout=5):
                            self._hear(family, heard)
            except self._errors as error:
                log.warning("Cannot listen to Redis: %s", error)
                time.sleep(self.PAUSE)

    def _hear(self, family: str, heard: dict[str, Any]) -> None:
        if heard["type"] == "psubscribe":
            for topic in list(self._subscribers):
                if topic.startswith(f"{family}:"):
                    self._deliver(topic, None)
        elif (
            heard["type"] == "pmessage"
            and (topic := heard["channel"].decode()) in self._subscribers
        ):
            self._deliver(topic, json.loads(heard["data"]))


_local = Bus()
_shared = cache(RedisBus)


def bus() -> Bus:
    return _shared(settings.REDIS_URL) if settings.REDIS_URL else _local

"""Publish and subscribe between threads, and through Redis between processes.

Delivery is best effort, so anything that matters is also stored in the database. A subscriber is
called with None when it may have missed a message.
"""

import json
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

from django.conf import settings

if TYPE_CHECKING:
    from redis import Redis

log = logging.getLogger(__name__)

Subscriber = Callable[[Any], None]
ABORTS = "abort:turns"  # Carries lists of turn ids.
PROVIDER_CHANGES = "abort:providers"  # In this family, which Redis ACLs already allow.
FAMILIES = ("abort", "drafts", "tree")
WARN_SECONDS = 60


def tree_topic(root_id: str) -> str:
    return f"tree:{root_id}"


def drafts_topic(session_id: str) -> str:
    return f"drafts:{session_id}"


class Bus:
    """Topics are named `family:key`. Subscribers run on another thread and must not block."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._subscribers: dict[str, tuple[Subscriber, ...]] = {}

    def publish(self, topic: str, message: Any) -> None:
        self._deliver(topic, message)

    def publish_soon(self, topic: str, entries: list[Any]) -> None:
        """Publish in order, but without waiting. Consecutive lists may arrive joined."""
        self._deliver(topic, entries)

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
        """Start receiving this family's messages from other processes."""

    def _deliver(self, topic: str, message: Any) -> None:
        for subscriber in self._subscribers.get(topic, ()):
            subscriber(message)


class RedisBus(Bus):
    """One connection per family that this process listens to."""

    RETRY_SECONDS = 0.5

    def __init__(self, url: str) -> None:
        import redis

        super().__init__()
        pool = redis.BlockingConnectionPool.from_url(
            url, socket_connect_timeout=1, socket_timeout=1, health_check_interval=10
        )
        self._redis, self._errors = redis.Redis(connection_pool=pool), redis.RedisError
        self._prefix = _channel_prefix(self._redis)
        self._families: set[str] = set()
        self._quiet_until: dict[str, float] = {}
        self._down = threading.Lock()
        self._unsent: dict[str, list[Any]] = {}
        self._has_unsent, self._sending = threading.Event(), threading.Lock()
        threading.Thread(target=self._keep_sending, name="bus", daemon=True).start()

    def publish(self, topic: str, message: Any) -> None:
        self._send([(topic, message)])

    def publish_soon(self, topic: str, entries: list[Any]) -> None:
        with self._lock:
            self._unsent.setdefault(topic, []).extend(entries)
        self._has_unsent.set()

    def _keep_sending(self) -> None:
        while self._has_unsent.wait():
            self._has_unsent.clear()
            self._send([])

    def _send(self, messages: list[tuple[str, Any]]) -> None:
        """Send all that is unsent and then `messages`, in one round trip."""

        def send() -> None:
            pipeline = self._redis.pipeline(transaction=False)
            for topic, message in batch:
                pipeline.publish(self._prefix + topic, json.dumps(message))
            pipeline.execute()

        with self._sending:
            with self._lock:
                batch, self._unsent = [*self._unsent.items(), *messages], {}
            if batch:
                self.attempt(send)

    def attempt(self, send: Callable[[], object]) -> None:
        """A circuit breaker: after a failure, sends are skipped until Redis answers a ping."""
        if self._down.locked():
            return
        try:
            send()
        except Exception as error:  # Celery wraps Redis's errors in several of its own.
            if self._down.acquire(blocking=False):
                self._warn("Cannot send to Redis, so work goes on more slowly: %s", error)
                threading.Thread(target=self._ping_until_up, name="bus", daemon=True).start()

    def _warn(self, message: str, error: Exception) -> None:
        """Rate-limited, because a Redis that rejects every command would flood the log."""
        if (now := time.monotonic()) >= self._quiet_until.get(message, now):
            self._quiet_until[message] = now + WARN_SECONDS
            log.warning(message, error)

    def _ping_until_up(self) -> None:
        while True:
            try:
                self._redis.ping()
            except self._errors:
                time.sleep(self.RETRY_SECONDS)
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
                    listener.psubscribe(f"{self._prefix}{family}:*")
                    while True:
                        if message := listener.get_message(timeout=5):
                            self._receive(family, message)
            except self._errors as error:
                self._warn("Cannot listen to Redis: %s", error)
                time.sleep(self.RETRY_SECONDS)

    def _receive(self, family: str, message: dict[str, Any]) -> None:
        if message["type"] == "psubscribe":
            for topic in list(self._subscribers):
                if topic.startswith(f"{family}:"):
                    self._deliver(topic, None)
        elif message["type"] == "pmessage":
            topic = message["channel"].decode().removeprefix(self._prefix)
            if topic in self._subscribers:
                self._deliver(topic, json.loads(message["data"]))


def _channel_prefix(client: "Redis") -> str:
    """Redis shares its channels among all its databases, so the name includes the database."""
    number = client.get_connection_kwargs().get("db")
    return f"db{number}:" if number else ""


def try_channels(client: "Redis") -> None:
    """Publish and subscribe as the bus does. Raises Redis's error if that is refused."""
    prefix = _channel_prefix(client)
    for family in FAMILIES:
        client.publish(f"{prefix}{family}:check", "null")
    with client.pubsub() as listener:
        listener.psubscribe(*(f"{prefix}{family}:*" for family in FAMILIES))
        if listener.get_message(timeout=2) is None:
            raise TimeoutError("Redis did not confirm a subscription.")


_local = Bus()
_shared = cache(RedisBus)


def bus() -> Bus:
    return _shared(settings.REDIS_URL) if settings.REDIS_URL else _local

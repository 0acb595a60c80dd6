"""Health checks, which try the operations that the server needs from each service.

A check returns a short description or raises. It may block, so run it through `outcome`.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing
from typing import NamedTuple

from celery import current_app
from django.conf import settings
from django.db import InternalError, connection

from omnigent.core import bus, db
from omnigent.core.errors import Refusal, Unavailable
from omnigent.core.ids import new_id
from sessions_app.lifecycle.scheduling import queue_of
from sessions_app.models import Runner

Check = Callable[[], str]

GENERIC_PROBLEM = "It cannot be reached or used. The `doctor` command gives the cause."


class Outcome(NamedTuple):
    ok: bool
    detail: str  # May name hosts and paths, so it is not for the public.
    problem: str = ""  # What failed, in words that anyone may see.


def outcome(check: Check, seconds: float) -> Outcome:
    result: Future[Outcome] = Future()

    def run() -> None:
        try:
            result.set_result(Outcome(True, check()))
        except Refusal as refusal:
            cause = f" ({_one_line(refusal.__cause__)})" if refusal.__cause__ else ""
            result.set_result(Outcome(False, _one_line(refusal) + cause, refusal.message))
        except Exception as error:
            result.set_result(Outcome(False, _one_line(error), GENERIC_PROBLEM))
        finally:
            connection.close()

    threading.Thread(target=run, name="check", daemon=True).start()
    try:
        return result.result(seconds)
    except TimeoutError:
        timed_out = f"No answer within {seconds:g} s."
        return Outcome(False, timed_out, timed_out)


def _one_line(error: BaseException) -> str:
    return " ".join(str(error).split())


def database() -> str:
    if connection.vendor == "sqlite":  # A write would queue behind every other writer.
        # A pooled connection would go on working after its file is gone.
        options, backend = connection.get_connection_params(), db.database()
        with connection.wrap_database_errors, closing(backend.open_unpooled(options)) as unpooled:
            unpooled.execute(f'SELECT 1 FROM "{Runner._meta.db_table}" LIMIT 1')
        return connection.display_name
    try:
        Runner.objects.filter(id="").update(load=0)  # No row has this id.
    except InternalError as error:
        if getattr(error.__cause__, "sqlstate", None) == "25006":
            raise Unavailable("The database is read-only, as a standby is.") from error
        raise
    return connection.display_name


def redis() -> str:
    from redis import Redis

    with Redis.from_url(settings.REDIS_URL, socket_connect_timeout=2, socket_timeout=2) as client:
        _with_clear_errors(client.ping, "run PING")
        _with_clear_errors(lambda: bus.try_channels(client), "publish and subscribe to channels")
    _with_clear_errors(_try_queue, "use the keys and commands of the queues")
    return "its channels and queues work"


def _try_queue() -> None:
    """Send a message through a queue like a runner's, and receive it."""
    with current_app.connection_for_write() as broker:
        broker.ensure_connection(max_retries=0)
        with broker.SimpleQueue(queue_of(f"check_{new_id()}"), no_ack=True) as queue:
            try:
                queue.put("check")
                queue.get(timeout=2)
            finally:
                queue.queue.delete()


def _with_clear_errors(operation: Callable[[], object], action: str) -> None:
    from redis import exceptions

    problems: dict[type, str] = {
        exceptions.AuthenticationError: "Redis refuses the user name or the password.",
        exceptions.NoPermissionError: f"The Redis user is not allowed to {action}.",
        exceptions.OutOfMemoryError: "Redis is full: it has reached its maxmemory.",
        exceptions.ReadOnlyError: "Redis is a read-only replica.",
    }
    try:
        operation()
    except Exception as error:
        cause: BaseException | None = error
        while cause:  # Kombu wraps Redis's errors in its own.
            if problem := problems.get(type(cause)):
                raise Unavailable(problem) from cause
            cause = cause.__cause__ or cause.__context__
        raise

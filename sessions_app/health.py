"""Trying each part that the server depends on.

A check gives a few words on what it found, or raises. It may block, so use `outcome`.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from django.conf import settings
from django.db import connection

from sessions_app.models import Runner

Check = Callable[[], str]


class Outcome(NamedTuple):
    ok: bool
    detail: str  # May name hosts and paths, so it is not for the public.


def outcome(check: Check, seconds: float) -> Outcome:
    result: Future[Outcome] = Future()

    def run() -> None:
        try:
            result.set_result(Outcome(True, check()))
        except Exception as error:
            result.set_result(Outcome(False, " ".join(str(error).split())))
        finally:
            connection.close()

    threading.Thread(target=run, name="check", daemon=True).start()
    try:
        return result.result(seconds)
    except TimeoutError:
        return Outcome(False, f"No answer within {seconds:g} s.")


def database() -> str:
    Runner.objects.exists()
    return connection.display_name


def redis() -> str:
    from redis import Redis

    with Redis.from_url(settings.REDIS_URL, socket_connect_timeout=2, socket_timeout=2) as client:
        client.ping()
    return "it answers"

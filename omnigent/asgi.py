"""The ASGI application: streams in front, and Django behind them on a pool of threads.

Django runs as WSGI because its ASGI handler gives each request a new thread, and with it a new
database connection, and reads a download into memory.
"""

import asyncio
from contextlib import nullcontext
from typing import Any

from a2wsgi import WSGIMiddleware
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import connection

from omnigent.core.pacing import Pacer
from omnigent.core.threads import ShrinkingPool
from sessions_app.streaming.app import Receive, Send, Streams

django = WSGIMiddleware(get_wsgi_application())  # type: ignore[arg-type]
django.executor = ShrinkingPool(settings.WEB_THREADS, "web")  # type: ignore[assignment]
# With a database across a network, requests mostly wait, and more at once do better.
paced = Pacer(stint=0.05, patience=0.5).in_order if connection.vendor == "sqlite" else nullcontext


async def whole_bodies(scope: Any, receive: Receive, send: Send) -> None:
    """Django, except that reading a body which stalls or is cut off raises an `OSError`."""

    async def more() -> Any:
        async with asyncio.timeout(settings.STALL_SECONDS):
            message = await receive()
        if message["type"] == "http.disconnect":
            raise ConnectionResetError
        return message

    async with paced():
        await django(scope, more, send)


streams = Streams(whole_bodies)
application = streams

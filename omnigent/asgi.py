"""The ASGI application: streams in front, and Django behind them on a pool of threads.

Django runs as WSGI because its ASGI handler gives each request a new thread, and with it a new
database connection, and reads a download into memory.
"""

import asyncio
from contextlib import nullcontext
from typing import Any

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import connection

from omnigent.core.pacing import Pacer
from omnigent.core.threads import ShrinkingPool
from omnigent.server.wsgi_bridge import WsgiBridge
from sessions_app.api.streaming.app import Streams
from sessions_app.api.streaming.takeover import Receive, Send

django = WsgiBridge(get_wsgi_application(), ShrinkingPool(settings.WEB_THREADS, "web"))
# With a database across a network, requests mostly wait, so they run concurrently.
paced = (
    Pacer(max_hold=0.05, max_wait=0.5).in_order if connection.vendor == "sqlite" else nullcontext
)


async def django_app(scope: Any, receive: Receive, send: Send) -> None:
    """Call Django. Reading a body that stalls or is cut off raises `OSError`."""

    async def receive_or_fail() -> Any:
        async with asyncio.timeout(settings.STALL_SECONDS):
            message = await receive()
        if message["type"] == "http.disconnect":
            raise ConnectionResetError
        return message

    async with paced():
        await django(scope, receive_or_fail, send)


streams = Streams(django_app)
application = streams

"""The ASGI application: streams in front, and Django behind them on a pool of threads.

Django runs as WSGI because its ASGI handler gives each request a new thread, and with it a new
database connection, and reads a download into memory.
"""

from a2wsgi import WSGIMiddleware
from django.conf import settings
from django.core.wsgi import get_wsgi_application

from sessions_app.streaming.app import Streams

streams = Streams(WSGIMiddleware(get_wsgi_application(), workers=settings.WEB_THREADS))  # type: ignore[arg-type]
application = streams

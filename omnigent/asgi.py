"""The ASGI application: streams in front, and Django behind them on a pool of threads.

Django runs as WSGI because its ASGI handler gives each request a new thread, and with it a new
database connection, and reads a download into memory.
"""

from a2wsgi import WSGIMiddleware
from django.conf import settings
from django.core.wsgi import get_wsgi_application

from omnigent.core.threads import ShrinkingPool
from sessions_app.streaming.app import Streams

django = WSGIMiddleware(get_wsgi_application())  # type: ignore[arg-type]
django.executor = ShrinkingPool(settings.WEB_THREADS, "web")  # type: ignore[assignment]
streams = Streams(django)
application = streams

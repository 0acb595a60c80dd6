"""Running the server in this process."""

import gc
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import uvicorn
from django.conf import settings
from django.db import close_old_connections

from omnigent.asgi import application, streams
from omnigent.core.errors import Conflict, Invalid
from omnigent.server import data_folder, startup
from runners.worker import celery_worker
from sessions_app.observability import metrics

EXIT_SECONDS = 3


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        streams.close_all()
        await super().shutdown(sockets)


@contextmanager
def hosted(host: str, port: int, *, runner: bool = True, announce: bool = True) -> Iterator[str]:
    """Serve in the background during the block, and yield the URL. `announce` also saves it.

    Raises `Conflict` if another server has the data folder.
    """
    with ExitStack() as stack:
        if not settings.REDIS_URL:
            lock = data_folder.try_lock(settings.DATA_DIR / "serve.lock")
            if lock is None:
                where = data_folder.last_url(settings.DATA_DIR) or "an address not yet known"
                raise Conflict(
                    f"A server is already using {settings.DATA_DIR}, at {where}. "
                    "Stop it first, or give this one another --data-dir and --port."
                )
            stack.enter_context(lock)
        listener = stack.enter_context(_listen(host, port))
        startup.prepare()
        startup.warn_if_redis_fails()
        stack.enter_context(metrics.reporting())
        if runner:
            stack.enter_context(celery_worker.running())
        url = _url(host, listener.getsockname()[1])
        if announce:
            data_folder.write_private(settings.DATA_DIR / "url", url)
            stack.callback((settings.DATA_DIR / "url").unlink, missing_ok=True)
        close_old_connections()

        config = uvicorn.Config(
            application,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,  # `accounts.proxies` reads them, and needs the real peer.
            server_header=False,
            timeout_keep_alive=30,
            timeout_graceful_shutdown=5,
        )
        server = _Server(config)
        thread = threading.Thread(target=server.run, args=[[listener]], name="http", daemon=True)
        thread.start()
        gc.freeze()  # Loaded modules are never freed, so the garbage collector can skip them.
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=4096)
    except (OSError, OverflowError) as error:
        cause = str(error).partition(" (while ")[0]
        raise Invalid(
            f"Cannot listen on {host}:{port}: {cause}. Choose a port with --port or OMNIGENT_PORT."
        ) from None
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # Linux then drops a client that has stopped reading.
        stall = int(settings.STALL_SECONDS * 1000)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, stall)
    return listener


def _url(host: str, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def install_stop_handler() -> Callable[[], None]:
    """Handle Ctrl-C and SIGTERM, and return a function that waits for either."""
    # A pipe, since a handler that takes a lock hangs when a second signal interrupts it.
    read_end, write_end = os.pipe()
    os.set_blocking(write_end, False)
    signal.set_wakeup_fd(write_end, warn_on_full_buffer=False)
    stops = (signal.SIGINT, signal.SIGTERM)
    for number in stops:
        signal.signal(number, lambda *_: None)

    def wait() -> None:
        while os.read(read_end, 1)[0] not in stops:
            pass

    return wait


def exit_soon(status: int) -> None:
    """Python waits for all pool threads at exit, and one may be stuck in a user's tool."""
    timer = threading.Timer(EXIT_SECONDS, os._exit, [status])
    timer.daemon = True
    timer.start()

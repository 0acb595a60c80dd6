"""HTTP clients for outgoing requests, which can be aborted and limited to public addresses."""

import ipaddress
import socket
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

import anyio.to_thread
import httpcore2
import httpx2

from omnigent.core.abort import Abort

# IPv6 ranges whose last 32 bits are the IPv4 address that is reached: compatible, mapped, NAT64.
_IPV4_IN_IPV6 = [ipaddress.IPv6Network(net) for net in ("::/96", "::ffff:0:0/96", "64:ff9b::/96")]

_watched: ContextVar[tuple[Abort, float] | None] = ContextVar("watched", default=None)


class PrivateAddress(httpx2.ConnectError):
    """The host is not on the public internet. Nothing was sent to it."""


def client(*, public_only: bool, direct: bool = False, **options: Any) -> httpx2.Client:
    """Return a client whose requests `watch` can abort. `options` are those of `httpx2.Client`.

    With `public_only`, the address is checked each time a connection opens, which also covers
    redirects and DNS rebinding. Proxies are then ignored, because they would hide the address.
    `direct` ignores them in any case.
    """
    http = httpx2.Client(verify=_tls(), trust_env=not (public_only or direct), **options)
    _connect_through(http, _Backend(public_only))
    return http


def async_client(*, public_only: bool, **options: Any) -> httpx2.AsyncClient:
    """The asynchronous version of `client`. Cancel the task to stop a request."""
    http = httpx2.AsyncClient(verify=_tls(), trust_env=not public_only, **options)
    if public_only:
        _connect_through(http, _AsyncPublicBackend())
    return http


@contextmanager
def watch(abort: Abort, seconds: float = float("inf")) -> Iterator[None]:
    """Make this thread's requests raise `Aborted` on an abort, and time out after `seconds`."""
    token = _watched.set((abort, time.monotonic() + seconds))
    try:
        yield
    finally:
        _watched.reset(token)


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        if ip.is_site_local:
            return False
        if any(ip in network for network in _IPV4_IN_IPV6):
            ip = ipaddress.IPv4Address(ip.packed[-4:])
        else:
            ip = ip.sixtofour or ip
    return ip.is_global and not ip.is_multicast


def public_addresses(host: str) -> list[str]:
    """Resolve a host. Raises `PrivateAddress` if any of its addresses is private."""
    try:
        found = [str(info[4][0]) for info in socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)]
    except (OSError, UnicodeError) as error:
        raise httpcore2.ConnectError(f"{host} cannot be resolved: {error}") from None
    if not all(map(is_public, found)):
        raise PrivateAddress(f"{host} is a private address")
    return found


@cache
def _tls() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


def _connect_through(http: Any, backend: object) -> None:
    # httpx2 does not pass on its pools' `network_backend` argument.
    for transport in filter(None, (http._transport, *http._mounts.values())):
        transport._pool._network_backend = backend


class _Backend(httpcore2.SyncBackend):
    def __init__(self, public_only: bool) -> None:
        self._public_only = public_only

    def connect_tcp(self, host: str, *args: Any, **options: Any) -> httpcore2.NetworkStream:
        *others, last = public_addresses(host) if self._public_only else [host]
        for address in others:
            with suppress(httpcore2.ConnectError, httpcore2.ConnectTimeout):
                return _WatchedStream(super().connect_tcp(address, *args, **options))
        return _WatchedStream(super().connect_tcp(last, *args, **options))


class _AsyncPublicBackend(httpcore2.AnyIOBackend):
    async def connect_tcp(
        self, host: str, *args: Any, **options: Any
    ) -> httpcore2.AsyncNetworkStream:
        *others, last = await anyio.to_thread.run_sync(public_addresses, host)
        for address in others:
            with suppress(httpcore2.ConnectError, httpcore2.ConnectTimeout):
                return await super().connect_tcp(address, *args, **options)
        return await super().connect_tcp(last, *args, **options)


class _WatchedStream(httpcore2.NetworkStream):
    """A pooled connection serves many callers, so each read and write looks up the current one."""

    def __init__(self, stream: httpcore2.NetworkStream) -> None:
        self._stream = stream

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        with self._watching(timeout) as left:
            return self._stream.read(max_bytes, left)

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        with self._watching(timeout) as left:
            self._stream.write(buffer, left)

    def close(self) -> None:
        self._stream.close()

    def start_tls(self, *args: Any, **options: Any) -> httpcore2.NetworkStream:
        return _WatchedStream(self._stream.start_tls(*args, **options))

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)

    @contextmanager
    def _watching(self, timeout: float | None) -> Iterator[float | None]:
        if (watched := _watched.get()) is None:
            yield timeout
            return
        abort, deadline = watched
        left = min(deadline - time.monotonic(), timeout or 86400)
        if left <= 0:
            raise httpcore2.ReadTimeout("timed out")
        with abort.on_trigger(self._shutdown):
            yield left

    def _shutdown(self) -> None:
        # Closing would not wake a blocked read, and an SSL socket's own shutdown races with it.
        with suppress(OSError):
            socket.socket.shutdown(self.get_extra_info("socket"), socket.SHUT_RDWR)

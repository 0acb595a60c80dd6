"""The proxy of one sandboxed program. It listens on the sandbox's loopback, but runs outside."""

import shutil
import socket
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from files.egress.certificates import Authority
from files.egress.connection import Connection
from files.egress.policy import Egress
from omnigent.core import addresses
from omnigent.core.abort import Abort
from omnigent.core.sockets import SocketThreads

MAX_CONNECTIONS = 128
MAX_REPORTED = 10
PORT = 3128

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
_CERTIFICATE_VARIABLES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "PIP_CERT"),
    *("GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE"),
    "npm_config_cafile",  # A `cafile` in an npmrc would replace what Node trusts.
)


@cache
def _authority() -> Authority:
    return Authority("Omnigent sandbox proxy")


class Proxy:
    def __init__(self, egress: Egress) -> None:
        self._egress, self._authority = egress, _authority()
        self._errors: dict[str, None] = {}
        self._lock = threading.Lock()
        self.folder = Path(tempfile.mkdtemp(prefix="omnigent-")).resolve()  # The sandbox reads it.
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        self.socket, self._certificate = self.folder / "proxy", self.folder / "ca.pem"
        self._certificate.write_bytes(self._authority.certificate)

    def environment(self, no_proxy: str = "") -> dict[str, str]:
        """Unless a rule names loopback, it stays the sandbox's own, for its tests' servers."""
        is_named = any(rule.host.name in _LOOPBACK for rule in self._egress.rules)
        direct = ",".join(filter(None, [no_proxy, *(() if is_named else _LOOPBACK)]))
        return {
            **{
                name: credential.placeholder
                for credential in self._egress.credentials
                for name in credential.variables
            },
            **dict.fromkeys(_PROXY_VARIABLES, f"http://127.0.0.1:{PORT}"),
            **dict.fromkeys(_CERTIFICATE_VARIABLES, str(self._certificate)),
            **dict.fromkeys(("NO_PROXY", "no_proxy"), direct),
            "NODE_USE_ENV_PROXY": "1",
        }

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Start the program inside this block. Its end cuts every connection."""
        stopped = Abort()

        def serve(client: socket.socket) -> None:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            with addresses.watch(stopped):
                Connection(client, self._egress, self._authority, self._report).serve()

        def adopt(listener: socket.socket) -> None:
            with listener.accept()[0] as handover:  # Only the first, made before the program runs.
                threads.adopt(handover, serve)

        threads = SocketThreads(stopped, MAX_CONNECTIONS)
        threads.start(socket.create_server(str(self.socket), family=socket.AF_UNIX), adopt)
        try:
            yield
        finally:
            stopped.trigger()
            self.socket.unlink(missing_ok=True)

    def take_errors(self) -> list[str]:
        """Returns a sentence for each request that was refused or failed since the last call."""
        with self._lock:
            errors, self._errors = self._errors, {}
        return list(errors)

    def _report(self, message: str) -> None:
        with self._lock:
            is_listed = len(self._errors) < MAX_REPORTED or message in self._errors
            self._errors[message if is_listed else "More requests were refused or failed."] = None

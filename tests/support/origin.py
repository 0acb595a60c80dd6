"""A web server on loopback for a sandbox to reach: an echo, files, and git repositories."""

import json
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from files.egress.certificates import Authority
from tests.support.git import http_backend

AUTHORITY = Authority("The tests' servers")


class Received(NamedTuple):
    method: str
    target: str
    headers: dict
    body: bytes


def trusting():
    return ssl.create_default_context(cadata=AUTHORITY.certificate.decode())


class Origin(ThreadingHTTPServer):
    """With `authorization` set, any other value of that header gets 401."""

    def __init__(self, tls=True, host="localhost"):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = AUTHORITY.context_for(host).wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False
            )
        self.host = f"{host}:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}"
        self.received, self.files, self.redirects = [], {}, {}
        self.authorization = self.repositories = None
        self.hung_up = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def handle_error(self, *connection):
        pass  # Some tests cut a connection, or do not trust the certificate.

    @property
    def targets(self):
        return [f"{each.method} {each.target}" for each in self.received]

    @property
    def authorizations(self):
        return [each.headers.get("authorization") for each in self.received]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        origin, body = self.server, self._body()
        headers = {name.lower(): value for name, value in self.headers.items()}
        origin.received.append(Received(self.command, self.path, headers, body))
        path = self.path.partition("?")[0]
        if origin.authorization not in (None, headers.get("authorization")):
            self._answer(401, b"", {"WWW-Authenticate": "Basic"})
        elif path == "/hang":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nx")
            with suppress(OSError):
                self.rfile.read()
            origin.hung_up.set()
        elif path == "/cut":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n")
            self.close_connection = True
        elif path in origin.redirects:
            self._answer(302, b"", {"Location": origin.redirects[path]})
        elif path in origin.files:
            kind = "text/html" if path.endswith("/") else "application/octet-stream"
            self._answer(200, origin.files[path], {"Content-Type": kind})
        elif origin.repositories:
            self._git(body)
        else:
            self._answer(200, json.dumps(headers).encode(), {"Echo": headers.get("authorization")})

    do_HEAD = do_POST = do_PUT = do_DELETE = do_GET  # noqa: N815

    def _body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def _git(self, body):
        head, _, content = http_backend(self.server.repositories, self, body).partition(b"\r\n\r\n")
        self._answer(200, content, dict(line.split(": ", 1) for line in head.decode().splitlines()))

    def _answer(self, status, content, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass


def network(*rules, **keys):
    """An `os_env` whose rules may name servers on loopback."""
    private = {"egress_allow_private_destinations": True}
    return {"sandbox": {"write_paths": ["."], "egress_rules": list(rules), **private, **keys}}

import gzip
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from omnigent.core import addresses
from omnigent.core.abort import Abort
from omnigent.core.errors import Forbidden, Refusal
from runners.tools.runtime import pages

PAGE = """<title>Café</title><style>p {}</style><h2>News &amp; more</h2><script>hidden()</script>
<ul><li>One   <a href="/one">link</a><li>Two</ul><pre>a
  b</pre>"""


@contextmanager
def site(host, routes):
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            status, headers, body = routes.get(self.path, (404, {}, b""))
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer((host, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://{host}:{server.server_port}", asked
        finally:
            server.shutdown()


@pytest.fixture
def one_public_address(monkeypatch):
    monkeypatch.setattr(addresses, "is_public", lambda address: address == "127.0.0.1")


def fetch(url):
    return pages.fetch(url, 60, Abort())


def test_a_page_is_read_as_text_after_a_redirect(one_public_address):
    routes = {
        "/old": (301, {"Location": "/new"}, b""),
        "/new": (200, {"Content-Type": "text/html; charset=latin-1"}, PAGE.encode("latin-1")),
    }
    with site("127.0.0.1", routes) as (url, _):
        expected = f"Café\n\n## News & more\n\n- One [link]({url}/one)\n- Two\n\na\n  b"
        assert fetch(f"{url}/old") == expected


def test_a_private_address_is_never_contacted():
    with site("127.0.0.1", {}) as (url, asked), pytest.raises(Forbidden, match="private address"):
        fetch(url)
    assert asked == []


def test_nor_after_a_redirect(one_public_address):
    with (
        site("127.0.0.2", {}) as (private, asked),
        site("127.0.0.1", {"/": (302, {"Location": private}, b"")}) as (public, _),
        pytest.raises(Forbidden, match=r"127\.0\.0\.2 is a private address"),
    ):
        fetch(public)
    assert asked == []


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((500, {}, b""), "answered 500"),
        ((302, {"Location": "/"}, b""), "redirects"),
        ((302, {"Location": "file:///nothing"}, b""), "protocol"),
        ((200, {"Content-Type": "application/zip"}, b""), "not text"),
        ((200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(6 << 20))), "larger than 5 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_page_is_refused_with_its_cause(one_public_address, answer, cause):
    with site("127.0.0.1", {"/": answer}) as (url, _), pytest.raises(Refusal, match=cause):
        fetch(url)

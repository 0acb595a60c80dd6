"""Fetches a page from the public web and converts it to text."""

import re
from contextlib import suppress
from html.parser import HTMLParser
from typing import Any
from urllib.parse import urljoin

import httpx2

from files.kinds import Kind, charset_of, kind_of
from files.text import decode
from omnigent.core import addresses
from omnigent.core.abort import Abort
from omnigent.core.errors import Forbidden, Invalid, TooLarge, Unavailable, UnsupportedType

MAX_PAGE_BYTES = 5 * 2**20
MAX_REDIRECTS = 10

_HIDDEN_TAGS = {"script", "style", "template", "noscript", "svg"}
_BLOCKS = {
    *("p", "div", "br", "hr", "title", "section", "article", "header", "footer", "nav", "main"),
    *("ul", "ol", "dt", "dd", "table", "tr", "blockquote", "pre"),
}
_MARKS = {"li": "\n- ", "td": " | ", "th": " | "} | {
    f"h{n}": f"\n\n{'#' * n} " for n in range(1, 7)
}


def fetch(url: str, timeout: float, abort: Abort) -> str:
    headers = {"Accept": "text/markdown, text/html;q=0.9, */*;q=0.5", "User-Agent": "omnigent"}
    http = addresses.client(public_only=True, headers=headers, timeout=timeout)
    try:
        with http, addresses.watch(abort, timeout):
            # Redirects are followed here because httpx2 would read each body into memory.
            for _ in range(MAX_REDIRECTS + 1):
                with http.stream("GET", url) as response:
                    if response.next_request is None:
                        return _text(response)
                    url = str(response.next_request.url)
    except addresses.PrivateAddress as error:
        raise Forbidden(f"{error}, and only public ones can be fetched") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
        raise Unavailable(f"{url} cannot be fetched: {error}") from None
    raise Invalid(f"More than {MAX_REDIRECTS} redirects, the last to {url}")


def _text(response: httpx2.Response) -> str:
    if not response.is_success:
        raise Unavailable(f"{response.url} answered {response.status_code}")
    content_type = response.headers.get("content-type", "text/plain").split(";")[0].strip().lower()
    if kind_of(content_type) is not Kind.TEXT:
        raise UnsupportedType(f"{response.url} is {content_type}, which is not text")
    body = bytearray()
    for chunk in response.iter_bytes():
        body += chunk
        if len(body) > MAX_PAGE_BYTES:
            raise TooLarge(f"{response.url} is larger than {MAX_PAGE_BYTES >> 20} MiB")
    text = decode(bytes(body), charset_of(response.headers.get("content-type"))).text
    if "html" not in content_type:
        return text
    reader = _Reader(str(response.url))
    reader.feed(f"{text}\n")  # No close(): on broken markup it takes quadratic time.
    return re.sub(r"\n(?: *\n)+", "\n\n", "".join(reader.parts)).strip()


class _Reader(HTMLParser):
    """Keeps what a visitor would read, with headings, lists and links as in Markdown."""

    def __init__(self, url: str) -> None:
        super().__init__()
        self.url = url
        self.parts: list[str] = []
        self.hidden_tag = self.link = ""
        self.verbatim = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self.hidden_tag or tag in _HIDDEN_TAGS:
            self.hidden_tag = self.hidden_tag or tag
        elif tag == "a" and (href := dict(attrs).get("href")) and not href.startswith("#"):
            self.link = href
            self.parts.append("[")
        else:
            self.verbatim |= tag == "pre"
            self.parts.append(_MARKS.get(tag, "\n" if tag in _BLOCKS else ""))

    def handle_endtag(self, tag: str) -> None:
        if tag == self.hidden_tag:
            self.hidden_tag = ""
        elif tag == "a" and self.link:
            with suppress(ValueError):  # A malformed host must not fail the whole page.
                self.link = urljoin(self.url, self.link)
            self.parts.append(f"]({self.link})")
            self.link = ""
        elif tag in _BLOCKS or tag[1:].isdigit():
            self.verbatim &= tag != "pre"
            self.parts.append("\n")

    def parse_marked_section(self, i: int, report: Any = True) -> int:
        return self.parse_bogus_comment(i)  # As a browser does. The base class raises on `<![`.

    def handle_data(self, data: str) -> None:
        if not self.hidden_tag:
            self.parts.append(data if self.verbatim else re.sub(r"\s+", " ", data))

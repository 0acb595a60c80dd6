"""Serves one connection from a sandbox: reads each request, checks it, and forwards it."""

import re
import socket
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from typing import NamedTuple

import h11
import httpx2

from files.egress import credentials
from files.egress.certificates import Authority
from files.egress.credentials import Authorization
from files.egress.policy import Egress
from omnigent.core import addresses
from omnigent.core.egress_rules import Host, normalize
from omnigent.core.errors import Forbidden, Invalid, Refusal

MAX_IDLE_SECONDS = 300
CONNECT_SECONDS = 30
TLS_HANDSHAKE = b"\x16"

Headers = list[tuple[bytes, bytes]]

_HOP_HEADERS = {
    *(b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"te"),
    *(b"trailer", b"transfer-encoding", b"upgrade", b"expect", b"http2-settings", b"alt-svc"),
}
# With these, some servers would act on another method, host or path than the one that was checked.
_OVERRIDES = {
    *(b"x-http-method-override", b"x-http-method", b"x-method-override"),
    *(b"x-original-url", b"x-rewrite-url", b"x-forwarded-host", b"forwarded"),
}


class Origin(NamedTuple):
    tls: bool
    host: Host

    @classmethod
    def parse(cls, tls: bool, authority: str) -> "Origin":
        host = Host.parse(authority, wildcard=False)
        return cls(tls, Host(host.name, host.port or (443 if tls else 80)))

    def __str__(self) -> str:
        scheme, usual = ("https", 443) if self.tls else ("http", 80)
        return f"{scheme}://{self.host.name if self.host.port == usual else self.host}"


class Connection:
    def __init__(
        self,
        client: socket.socket,
        egress: Egress,
        authority: Authority,
        report: Callable[[str], None],
    ) -> None:
        self._client, self._egress, self._authority = client, egress, authority
        self._report = report
        self._http = h11.Connection(h11.SERVER)
        self._tunnel: Origin | None = None
        self._upstreams: dict[bool, httpx2.Client] = {}  # By `public_only`.
        self._open = ExitStack()

    def serve(self) -> None:
        self._client.settimeout(MAX_IDLE_SECONDS)
        with self._open, suppress(h11.LocalProtocolError):
            try:
                while isinstance(request := self._receive(), h11.Request):
                    self._answer(request)
                    if self._http.our_state is h11.DONE:
                        self._http.start_next_cycle()  # Raises if the client is not done.
                    elif self._http.our_state is not h11.IDLE:
                        return
            except h11.RemoteProtocolError:
                if self._http.our_state is h11.IDLE:
                    to = f" to {self._tunnel.host}" if self._tunnel else ""
                    self._fail(400, f"A connection{to} was refused. Only HTTP/1.1 is forwarded.")

    def _answer(self, request: h11.Request) -> None:
        method, target = request.method.decode(), request.target.decode()
        shown = f"A {method[:20]} request"
        try:
            if method == "CONNECT" and not self._tunnel:
                return self._open_tunnel(Origin.parse(True, target).host)
            origin, target = self._locate(target)
            path, mark, query = target.partition("?")
            shown = f"{method[:20]} {origin}{path[:200]}"
            path = normalize(path)
            must_be_public = self._egress.check(method, origin.host, path)
            try:
                self._forward(request, origin, f"{path}{mark}{query}", bool(must_be_public))
            except addresses.PrivateAddress as error:
                raise Forbidden(f"{error}. {must_be_public}") from None
        except Refusal as refusal:
            message = f"{shown} was refused. {refusal.message.rstrip('.')}."
            self._fail(403, message, method)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            # Other errors can quote a header, and with it a secret.
            cause = error if isinstance(error, httpx2.ConnectError) else type(error).__name__
            self._fail(502, f"{shown} was allowed, but failed: {cause}", method)

    def _open_tunnel(self, host: Host) -> None:
        """Nothing is dialled yet. The requests inside are checked, so a refusal can name a rule."""
        self._discard_body()
        self._send(h11.Response(status_code=200, headers=[], reason=b"Connection established"))
        tls = self._client.recv(1, socket.MSG_PEEK) == TLS_HANDSHAKE
        if tls:
            # Wrapping takes over a socket, and the original must stay usable to stop this thread.
            context, copy = self._authority.context_for(host.name), self._client.dup()
            self._client = self._open.enter_context(context.wrap_socket(copy, server_side=True))
        self._tunnel, self._http = Origin(tls, host), h11.Connection(h11.SERVER)

    def _locate(self, target: str) -> tuple[Origin, str]:
        if self._tunnel and target.startswith("/"):
            return self._tunnel, target
        if not self._tunnel and (url := re.fullmatch(r"(?i)http(s?)://([^/?]*)(.*)", target)):
            return Origin.parse(bool(url[1]), url[2]), url[3]
        raise Invalid("The proxy forwards only http:// and https:// URLs")

    def _forward(self, request: h11.Request, origin: Origin, target: str, public: bool) -> None:
        given = dict(request.headers)
        if b"host" in given and Origin.parse(origin.tls, given[b"host"].decode("latin1")) != origin:
            raise Forbidden("Its Host header names another host")
        if given.get(b"upgrade", b"").lower() == b"websocket":
            raise Forbidden("WebSockets are not forwarded")
        rest = b" ".join([request.target, *(value for _, value in request.headers)])
        auth = credentials.authorize(
            self._egress.credentials, origin.host, origin.tls, given.get(b"authorization"), rest
        )
        headers = _end_to_end(request.headers.raw_items(), {b"host", *_OVERRIDES})
        if auth.header:  # A compressed response could not be searched for the secret.
            headers = _end_to_end(headers, {b"authorization", b"accept-encoding"})
            headers += [(b"Authorization", auth.header), (b"Accept-Encoding", b"identity")]
        has_body = b"transfer-encoding" in given or b"content-length" in given
        if not has_body:
            self._discard_body()
        outgoing = httpx2.Request(
            request.method.decode(),
            str(origin),
            headers=headers,
            content=self._body() if has_body else None,
            extensions={
                "target": target.encode(),
                "timeout": httpx2.Timeout(MAX_IDLE_SECONDS, connect=CONNECT_SECONDS).as_dict(),
            },
        )
        with closing(self._upstream(public).send(outgoing, stream=True)) as response:
            self._relay(response, auth)

    def _upstream(self, public_only: bool) -> httpx2.Client:
        if public_only not in self._upstreams:
            client = addresses.client(public_only=public_only, direct=True)
            self._upstreams[public_only] = self._open.enter_context(client)
        return self._upstreams[public_only]

    def _relay(self, response: httpx2.Response, auth: Authorization) -> None:
        headers = [(name, auth.redact(value)) for name, value in _end_to_end(response.headers.raw)]
        reason = auth.redact(response.reason_phrase.encode())
        self._send(h11.Response(status_code=response.status_code, headers=headers, reason=reason))
        for chunk in filter(None, auth.redact_stream(response.iter_raw())):
            self._send(h11.Data(chunk))
        self._send(h11.EndOfMessage())

    def _fail(self, status: int, message: str, method: str = "") -> None:
        self._report(message)
        if self._http.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
            return  # Closing the connection tells the client that the response is incomplete.
        if not self._http.they_are_waiting_for_100_continue:
            self._discard_body()  # A client that is still sending would not read the response.
        body = f"{message}\n".encode()
        headers = [("Content-Type", "text/plain"), ("Content-Length", str(len(body)))]
        reason = re.sub(r"[^ -~]", "?", message)  # Many clients show only the status line.
        self._send(h11.Response(status_code=status, headers=headers, reason=reason))
        if method != "HEAD":
            self._send(h11.Data(body))
        self._send(h11.EndOfMessage())

    def _body(self) -> Iterator[bytes]:
        if self._http.they_are_waiting_for_100_continue:
            self._send(h11.InformationalResponse(status_code=100, headers=[]))
        while self._http.their_state is h11.SEND_BODY:
            if isinstance(event := self._receive(), h11.Data):
                yield bytes(event.data)

    def _discard_body(self) -> None:
        for _ in self._body():
            pass

    def _receive(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(self._client.recv(2**16))
        return event

    def _send(self, event: h11.Event) -> None:
        self._client.sendall(self._http.send(event) or b"")


def _end_to_end(headers: Sequence[tuple[bytes, bytes]], without: Iterable[bytes] = ()) -> Headers:
    dropped = {*_HOP_HEADERS, *without}
    if any(name.lower() == b"transfer-encoding" for name, _ in headers):
        dropped.add(b"content-length")
    # CGI and the servers modelled on it read an underscore in a name as a hyphen.
    return [each for each in headers if each[0].lower().replace(b"_", b"-") not in dropped]

"""Adds a secret to a request on its way out of the sandbox, and keeps it out of the response."""

import base64
import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from omnigent.core.egress_rules import Host
from omnigent.core.errors import Forbidden

MIN_REDACTED = 8  # A shorter secret could occur in a download by chance.
_PLACEHOLDER = re.compile(rb"oa_cred_[0-9a-f]{32}")


@dataclass(frozen=True)
class Credential:
    hosts: tuple[Host, ...]
    read: Callable[[Host], str] = field(repr=False)  # Raises a `Refusal`.
    username: str | None = None  # For Basic. None means Bearer.
    variables: tuple[str, ...] = ()  # The environment variables that get the placeholder.

    @property
    def placeholder(self) -> str:
        """The same in every command, so that it still works after it is saved to a file."""
        return f"oa_cred_{hashlib.sha256(str(self.hosts[0]).encode()).hexdigest()[:32]}"


@dataclass(frozen=True)
class Authorization:
    header: bytes | None = field(default=None, repr=False)  # None leaves the request as it is.
    secrets: tuple[bytes, ...] = field(default=(), repr=False)  # Each form that is sent.

    def redact(self, data: bytes) -> bytes:
        """Keeps the length, so that `Content-Length` stays true."""
        for secret in self.secrets:
            data = data.replace(secret, b"*" * len(secret))
        return data

    def redact_stream(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        held = b""  # An end of the data so far that may be the start of a secret.
        for chunk in chunks:
            data = self.redact(held + chunk)
            cut = min((_start_of_partial(data, each) for each in self.secrets), default=len(data))
            held = data[cut:]
            yield data[:cut]
        yield held


def authorize(
    credentials: Sequence[Credential], host: Host, tls: bool, header: bytes | None, rest: bytes
) -> Authorization:
    """`header` is the request's own Authorization, and `rest` its target and other headers."""
    own = next((each for each in credentials if any(h.covers(host) for h in each.hosts)), None)
    login = _decode_basic(header or b"")
    sent = set(_PLACEHOLDER.findall(b" ".join([header or b"", login, rest])))
    if sent - ({own.placeholder.encode()} if own else set()):
        raise Forbidden("It has the placeholder of a credential that is not for this host")
    if sent and not tls:
        raise Forbidden("A credential is sent only over TLS. Use https://")
    if not (own and tls):
        return Authorization()
    placeholder = own.placeholder.encode()
    if header is None and own.username is None:
        header = b"Bearer " + placeholder
    elif header is None:
        login = f"{own.username}:".encode() + placeholder
    elif placeholder not in header + login:
        return Authorization()
    secret = own.read(host).encode()
    forms = [secret] if len(secret) >= MIN_REDACTED else []
    if header and placeholder in header:
        return Authorization(header.replace(placeholder, secret), tuple(forms))
    encoded = base64.b64encode(login.replace(placeholder, secret))
    return Authorization(b"Basic " + encoded, (encoded, *forms))


def _decode_basic(header: bytes) -> bytes:
    scheme, _, value = header.partition(b" ")
    with suppress(ValueError):
        return base64.b64decode(value) if scheme.lower() == b"basic" else b""
    return b""


def _start_of_partial(data: bytes, secret: bytes) -> int:
    starts = range(max(0, len(data) - len(secret) + 1), len(data))
    return next((at for at in starts if secret.startswith(data[at:])), len(data))

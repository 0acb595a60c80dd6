"""Parses egress rules, such as `GET,POST api.example.com/v1/**`, and matches requests to them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from urllib.parse import unquote

from omnigent.core.errors import Forbidden, Invalid

METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")

_HOST = re.compile(r"((?:\*\.)?[a-z0-9-]{1,63}(?:\.[a-z0-9-]{1,63}){0,30})\.?(?::([0-9]{1,5}))?")
_UNRESERVED = re.compile(r"[A-Za-z0-9._~-]")
# What some servers read as a step to another folder, or as the end of the path.
_AMBIGUOUS = re.compile(r"[/\\]\.\.?\s*([/\\;]|$)|[\x00-\x1f]")


@dataclass(frozen=True)
class Host:
    """A name or `*.domain`, which includes the domain itself. No port means any port."""

    name: str
    port: int | None = None

    @classmethod
    def parse(cls, text: str, *, wildcard: bool = True) -> "Host":
        found = _HOST.fullmatch(text.lower()) if text.isascii() and len(text) < 256 else None
        if not found or not 0 < int(found[2] or 1) < 2**16 or ("*" in text and not wildcard):
            forms = "example.com, *.example.com" if wildcard else "example.com"
            raise Invalid(
                f"{text[:100]!r} is not a host. Write it like {forms} or example.com:8443, with "
                "only letters, digits, dots and hyphens, and no https://"
            )
        return cls(found[1], int(found[2]) if found[2] else None)

    def __str__(self) -> str:
        return f"{self.name}:{self.port}" if self.port else self.name

    def covers(self, other: "Host") -> bool:
        below = self.name.startswith("*.") and f".{other.name}".endswith(self.name[1:])
        return (below or self.name == other.name) and self.port in (None, other.port)

    def overlaps(self, other: "Host") -> bool:
        ports_meet = None in (self.port, other.port) or self.port == other.port
        return ports_meet and Host(self.name).covers(Host(other.name))


@dataclass(frozen=True)
class Rule:
    methods: frozenset[str] | None  # None allows all.
    host: Host
    path: str

    @classmethod
    def parse(cls, text: str) -> "Rule":
        words = re.sub(r",\s+", ",", text).split()
        if len(words) != 2:
            raise Invalid('A rule has methods, a host and an optional path: "GET example.com/a/**"')
        methods = None if words[0] == "*" else frozenset(words[0].upper().split(","))
        if unknown := sorted((methods or set()) - {*METHODS}):
            raise Invalid(f"{unknown[0][:20]!r} is not a method. Use {', '.join(METHODS)} or *")
        host, path = split_address(words[1])
        if "?" in path or "#" in path:
            raise Invalid("A rule cannot have a query or a fragment. Only the path is matched")
        if any("**" in segment and segment != "**" for segment in path.split("/")):
            raise Invalid("** must be a whole segment of the path, as in /files/**")
        return cls(methods, host, normalize(path or "/**"))


def split_address(text: str, *, wildcard: bool = True) -> tuple[Host, str]:
    """Splits `host/path`. The path is empty if there is none."""
    host = text if re.match(r"\w+://", text) else text.partition("/")[0]
    return Host.parse(host, wildcard=wildcard), text[len(host) :]


def normalize(path: str) -> str:
    """Returns the path that is both matched and sent: no `.`, `..`, `//` or needless escapes.

    Raises `Forbidden` for a path that still hides a `..`, such as `/a/..%2Fb`.
    """

    def unescape(found: re.Match[str]) -> str:
        return plain if _UNRESERVED.fullmatch(plain := unquote(found[0])) else found[0]

    kept: list[str] = []
    segments = re.sub(r"%[0-9A-Fa-f]{2}", unescape, path).split("/")
    for segment in segments:
        if segment == "..":
            del kept[-1:]
        elif segment not in ("", "."):
            kept.append(segment)
    normal = "/" + "/".join([*kept, ""] if segments[-1] in ("", ".", "..") else kept)
    if "#" in normal or _AMBIGUOUS.search(unquote(unquote(normal))):
        raise Forbidden("The path has a disguised dot segment, a # or a control character")
    return normal


def allow(rules: Sequence[Rule], method: str, host: Host, path: str) -> bool:
    """Servers differ on whether `%2F` separates segments, so both readings must be allowed."""
    patterns = [
        rule.path
        for rule in rules
        if rule.host.covers(host) and (rule.methods is None or method in rule.methods)
    ]
    return all(
        any(_matches(read(pattern), read(path)) for pattern in patterns)
        for read in (_segments, _decoded_segments)
    )


def _segments(path: str) -> list[str]:
    return [unquote(segment) for segment in path.split("/") if segment]


def _decoded_segments(path: str) -> list[str]:
    return [segment for segment in re.split(r"[/\\]", unquote(path)) if segment]


def _matches(pattern: Sequence[str], segments: Sequence[str]) -> bool:
    reached = {0}  # How many segments the pattern so far can have matched.
    for part in pattern:
        if part == "**" and reached:
            reached = set(range(min(reached), len(segments) + 1))
        else:
            glob = re.sub(r"[\[?]", r"[\g<0>]", part)  # Only * is special.
            reached = {
                at + 1 for at in reached if at < len(segments) and fnmatchcase(segments[at], glob)
            }
    return len(segments) in reached

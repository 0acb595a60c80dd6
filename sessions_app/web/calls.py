"""A tool call's arguments and output, laid out for a person."""

import json
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from sessions_app.lifecycle import outputs
from sessions_app.models import Item
from sessions_app.web import badges

MAX_CHARS = 10_000
SUMMARY_LENGTH = 160
SUMMARY_KEYS = ("command", "path", "file_path", "url", "query", "objective", "args")
# Characters that would hide or reorder what a person is asked to approve.
INVISIBLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff]"
)


class Field(NamedTuple):
    name: str
    text: str


def _json_object(text: str) -> dict[str, Any] | None:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _escape_invisible(text: str) -> str:
    escaped = INVISIBLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
    return escaped.encode(errors="backslashreplace").decode()


def fields(text: str) -> list[Field]:
    """A JSON object key by key, with its strings unquoted. Any other text is one field."""
    if (values := _json_object(text)) is None:
        return [Field("", _escape_invisible(text))]
    return [
        Field(_escape_invisible(key), _escape_invisible(_as_text(value)))
        for key, value in values.items()
    ]


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)


@dataclass
class CallDisplay:
    name: str
    raw_arguments: str
    output: Item | None = None
    progress: str = ""  # What an unfinished call is doing, such as "Running".
    children: list[tuple[str, str]] = field(default_factory=list)  # Each one's id and agent.
    whole: bool = False  # Whether to load all of an output that its item stores only in part.

    @cached_property
    def arguments(self) -> list[Field]:
        return fields(self.raw_arguments)

    @cached_property
    def _text(self) -> str:
        if self.output and self.whole:
            return outputs.read(self.output.id, self.output.data)
        return self.output.data["output"] if self.output else ""

    @cached_property
    def _values(self) -> dict[str, Any]:
        return _json_object(self._text) or {}

    @property
    def summary(self) -> str:
        named = dict(self.arguments)
        candidates = [named[key] for key in SUMMARY_KEYS if key in named] or list(named.values())
        return candidates[0][:SUMMARY_LENGTH] if candidates else ""

    @property
    def badge(self) -> badges.Badge | None:
        """The outcome, unless the call completed normally."""
        if self.network_errors:
            return badges.NETWORK_ERROR
        return badges.unless_completed(self.output.outcome) if self.output else None

    @property
    def shell(self) -> dict[str, Any] | None:
        """The output and exit code, if the call ran a shell command."""
        return self._values if {"stdout", "exit_code"} <= self._values.keys() else None

    @property
    def network_errors(self) -> list[str]:
        errors = (self.shell or {}).get("network_errors")
        return list(map(str, errors)) if isinstance(errors, list) else []

    @property
    def results(self) -> list[Field]:
        return fields(self._text)

    @property
    def is_truncated(self) -> bool:
        return max(len(self.raw_arguments), len(self._text)) > MAX_CHARS

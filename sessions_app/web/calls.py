"""A tool call's arguments and output, laid out for a person."""

import json
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from sessions_app.lifecycle import outputs
from sessions_app.models import Item

MAX_SHOWN = 10_000
GIST_LENGTH = 160
GIST_KEYS = ("command", "path", "file_path", "url", "query", "objective", "args")
# Characters that would hide or reorder what a person is asked to approve.
UNSEEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2060-\u2069\ufeff]")


class Field(NamedTuple):
    name: str
    text: str


def _parsed(text: str) -> dict[str, Any] | None:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _visible(text: str) -> str:
    spelled = UNSEEN.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
    return spelled.encode(errors="backslashreplace").decode()


def fields(text: str) -> list[Field]:
    """A JSON object key by key, with its strings unquoted. Any other text is one field."""
    if (values := _parsed(text)) is None:
        return [Field("", _visible(text))]
    return [Field(_visible(key), _visible(_written(value))) for key, value in values.items()]


def _written(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)


@dataclass
class ShownCall:
    name: str
    raw_arguments: str
    output: Item | None = None
    standing: str = ""  # In words, while it is open.
    children: list[tuple[str, str]] = field(default_factory=list)  # Each one's id and agent.
    whole: bool = False  # Also the middle of an output that its item does not hold.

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
        return _parsed(self._text) or {}

    @property
    def gist(self) -> str:
        named = dict(self.arguments)
        telling = [named[key] for key in GIST_KEYS if key in named] or list(named.values())
        return telling[0][:GIST_LENGTH] if telling else ""

    @property
    def failed(self) -> bool:
        refused = self._text.startswith(("Error", "[Cancelled", "[Denied"))
        return refused or bool(self._values.get("error") or self._values.get("exit_code"))

    @property
    def shell(self) -> dict[str, Any] | None:
        """What a command printed, if this ran one."""
        return self._values if {"stdout", "exit_code"} <= self._values.keys() else None

    @property
    def results(self) -> list[Field]:
        return fields(self._text)

    @property
    def is_cut(self) -> bool:
        return max(len(self.raw_arguments), len(self._text)) > MAX_SHOWN

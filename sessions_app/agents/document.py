"""Parses YAML into nodes that keep each value's original text and position."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from omnigent.core.errors import Invalid
from omnigent.core.text import clean

if TYPE_CHECKING:
    from sessions_app.agents.source import Source

MAX_DEPTH = 64
MAX_ALIASES = 1_000

KeyPath = tuple[str | int, ...]

_KEYWORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_HINTS = {
    "\t": "indent with spaces, not tabs",
    "\xa0": "replace the no-break space by a plain one",
    "```": "remove the Markdown fence",
    "${": "put quotes around a value that has ${...}",
}
_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_PLAIN_TAG = re.compile(r"!|tag:yaml\.org,2002:(str|int|float|bool|null|map|seq|timestamp)")


@dataclass(eq=False, slots=True)
class Node:
    """A scalar, a list of nodes or a map of nodes. An alias is the node of its anchor."""

    value: Any
    text: str | None = None  # A scalar's original text, so that `1.10` does not become `1.1`.
    span: tuple[int, int] = (0, 0)
    anchor: str | None = None

    def children(self) -> Iterator[tuple[Any, "Node"]]:
        if isinstance(self.value, dict):
            yield from self.value.items()
        elif isinstance(self.value, list):
            yield from enumerate(self.value)

    def walk(self, path: KeyPath = ()) -> Iterator[tuple[KeyPath, "Node"]]:
        yield path, self
        for key, child in self.children():
            yield from child.walk((*path, key))

    def get(self, key: str) -> "Node":
        """Returns the node under `key`, or a null node."""
        return (self.value.get(key) if isinstance(self.value, dict) else None) or Node(None)

    def data(self, *, as_text: bool = False) -> Any:
        if isinstance(self.value, dict):
            return {key: child.data(as_text=as_text) for key, child in self.children()}
        if isinstance(self.value, list):
            return [child.data(as_text=as_text) for child in self.value]
        return self.text if as_text and self.value is not None else self.value


def format_path(path: KeyPath) -> str:
    """Formats a path for a message: `tools.builtins[0].name`."""
    parts = (f"[{key}]" if isinstance(key, int) else f".{key[:130]}" for key in path)
    return "".join(parts).removeprefix(".")


def refusal(file: str, cause: str, path: KeyPath = ()) -> Invalid:
    key = format_path(path)
    return Invalid(f"{file}: {key} {cause}" if key else f"{file}: {cause}", file=file, key=key)


def parse(source: "Source", file: str, text: str) -> Node:
    try:
        return _Parser(source, file, text).document()
    except MarkedYAMLError as error:
        # The exception's own text quotes the line, which may hold a key.
        mark = error.problem_mark or error.context_mark
        problem = (error.problem or error.context or "")[:100]
        cause = f"line {mark.line + 1}, column {mark.column + 1} is not valid YAML: {problem}"
        near = "\n".join(text.split("\n")[max(mark.line - 1, 0) : mark.line + 1])
        near += "".join(re.findall("^```", text, re.MULTILINE))  # It may follow a line of prose.
        cause += next((f"; {hint}" for sign, hint in _HINTS.items() if sign in near), "")
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        cause = f"line {line} holds the control character U+{error.character:04X}"
    except (AssertionError, OverflowError, ValueError):
        cause = "is not valid YAML: a directive or an escape is out of range"
    raise refusal(file, cause)


class _Parser:
    """Builds nodes from the event stream, so that parsing stops as soon as a limit is exceeded."""

    def __init__(self, source: "Source", file: str, text: str) -> None:
        self.source, self.file = source, file
        self.events = YAML(typ="safe", pure=True).parse(text)
        self.anchors: dict[str, Node] = {}
        self.aliases = 0

    def document(self) -> Node:
        root = Node(None)
        for event in self.events:
            if isinstance(event, events.NodeEvent):
                node = self.node(event, 0)
                if root.value is None:
                    root = node
                elif node.value is not None:
                    raise self.refusal(event, "starts a second YAML document")
        return root

    def refusal(self, event: Any, cause: str) -> Invalid:
        return refusal(self.file, f"line {event.start_mark.line + 1} {cause}")

    def count(self, event: Any, depth: int, characters: int = 0) -> None:
        if depth > MAX_DEPTH:
            raise self.refusal(event, f"is nested more than {MAX_DEPTH} levels deep")
        self.source.count_usage(self.file, values=1, characters=characters)

    def node(self, event: Any, depth: int) -> Node:
        if isinstance(event, events.AliasEvent):
            return self.alias(event, depth)
        self.count(event, depth)
        if event.ctag is not None and not _PLAIN_TAG.fullmatch(event.tag):
            raise self.refusal(event, "has a YAML tag; quote a value that starts with !")
        if isinstance(event, events.ScalarEvent):
            node = _scalar(event)
        elif isinstance(event, events.SequenceStartEvent):
            node = Node([self.node(item, depth + 1) for item in self.members()])
        else:
            node = self.mapping(depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = node
        return node

    def members(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), events.CollectionEndEvent):
            yield event

    def alias(self, event: Any, depth: int) -> Node:
        self.aliases += 1
        if self.aliases > MAX_ALIASES:
            raise self.refusal(event, f"is past the limit of {MAX_ALIASES:,} aliases")
        if event.anchor not in self.anchors:
            raise self.refusal(
                event, "has an alias with no anchor; quote a value that starts with *"
            )
        for path, node in self.anchors[event.anchor].walk():
            key = str(path[-1]) if path else ""
            self.count(event, depth + len(path), len(key) + len(node.text or ""))
        return self.anchors[event.anchor]

    def mapping(self, depth: int) -> Node:
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for event in self.members():
            key, value = self.node(event, depth), self.node(next(self.events), depth)
            if key.value == "<<":
                for base in value.value if isinstance(value.value, list) else [value]:
                    if not isinstance(base.value, dict):
                        raise self.refusal(event, "merges something that is not a map")
                    merged = base.value | merged
            elif not isinstance(key.value, str):
                line = event.start_mark.line + 1
                self.source.warnings.append(
                    f"{self.file}: the key on line {line} is not a string, and is ignored"
                )
            elif key.value in own:
                raise self.refusal(event, f"repeats the key {key.value[:130]}")
            else:
                own[key.value] = value
        return Node(merged | own)


def _scalar(event: Any) -> Node:
    """Parses a scalar. A value that JSON has no type for, such as a date or `.nan`, stays text."""
    # JSON encoders write an emoji as two escaped surrogates, which `clean` joins.
    text = clean(event.value)
    value: Any = text
    if not event.style if event.ctag is None else not event.tag.endswith(("!", ":str")):
        value = _KEYWORDS.get(text.lower(), as_number(text))
    return Node(value, text, (event.start_mark.index, event.end_mark.index), event.anchor)


def as_number(text: str) -> int | float | str:
    """Parses `text` as a number, or returns it unchanged if it is not one."""
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) and math.isfinite(float(text)) else text

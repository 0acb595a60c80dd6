"""Splits a Markdown file, such as a skill, into its YAML front matter and its text."""

import json
import re
from contextlib import suppress

from omnigent.core.errors import Invalid
from sessions_app.agents.document import Node, parse, refusal
from sessions_app.agents.section import Section
from sessions_app.agents.source import Source

_FRONT_MATTER = re.compile(r"\s*---[ \t]*(\n.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
# A top-level key whose value starts on its line and is not a block scalar, with any further lines.
_INLINE_VALUE = re.compile(r"^([\w-]+):[ \t]+([^\s|>].*(?:\n[ \t]+\S.*)*)", re.MULTILINE)


def read_front_matter(source: Source, file: str) -> tuple[Section, str]:
    """The section's keys are in lower case. It is empty if the file has no front matter."""
    text = source.normalized_text(file)
    parts = _FRONT_MATTER.match(text)
    if not parts and text.lstrip().startswith("---"):
        raise refusal(file, "must have its front matter between two --- lines")
    header, body = parts.groups() if parts else ("", text)
    node = _parse(source, file, header)
    if isinstance(node.value, dict):
        node = Node({key.lower(): value for key, value in node.children()})
    return Section(source, file, node), body


def _parse(source: Source, file: str, header: str) -> Node:
    """Claude Code accepts values that YAML does not, such as `[file] [pages]` or `Use it: now`."""
    source.count_usage(file, parsed=len(header))
    with suppress(Invalid):
        node = parse(source, file, header)
        if not isinstance(node.get("description").value, dict | list):
            return node
    return source.yaml(file, _INLINE_VALUE.sub(_quoted, header))


def _quoted(match: re.Match[str]) -> str:
    value = " ".join(match[2].split())
    if len(value) > 1 and value[0] == value[-1] in "\"'":
        value = value[1:-1]
    return f"{match[1]}: {json.dumps(value)}"

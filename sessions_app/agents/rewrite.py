"""Changing single values in an agent's YAML files, and leaving every other character alone."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from sessions_app.agents.document import KeyPath, Node
from sessions_app.agents.layout import find_root, member_files
from sessions_app.agents.source import Source


@dataclass(frozen=True)
class AgentFile:
    name: str
    root: Node

    def scalars(self) -> Iterator[tuple[KeyPath, Node, str]]:
        """Every value that is given, once for each path that leads to it."""
        for path, node in self.root.walk():
            if path and node.text and node.value is not None:
                yield path, node, node.text

    def rewritten(self, content: bytes, values: dict[Node, str]) -> bytes:
        if not values:
            return content
        text, pieces, position = content.decode("utf-8-sig"), [], 0
        for node in sorted(values, key=lambda node: node.span):
            start, end = node.span
            anchor = f"&{node.anchor} " if node.anchor else ""
            # A JSON string is a YAML string in any position, whatever it holds.
            pieces += [text[position:start], anchor, json.dumps(values[node])]
            position = start + len(text[start:end].rstrip())
        return "".join([*pieces, text[position:]]).encode()


def agent_files(files: dict[str, bytes]) -> Iterator[AgentFile]:
    """The root file, then those of sub-agents and MCP servers."""
    source = Source(files)
    yield AgentFile(*find_root(source))
    for name in member_files(source):
        yield AgentFile(name, source.yaml(name))

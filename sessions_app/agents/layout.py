"""Finds an agent's YAML files in its archive, and rewrites single values in them."""

import json
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from omnigent.core.errors import Invalid
from sessions_app.agents.document import KeyPath, Node, refusal
from sessions_app.agents.source import Source

CONFIG = "config.yaml"
YAML_SUFFIXES = (".yaml", ".yml")
MCP_FILE = r"tools/mcp/[^/]+\.(?i:ya?ml)"
MCP_JSON = r"(?i:\.mcp\.json)"
# Keys of `.mcp.json`. The last two are ours, and belong to one server.
SERVERS, CONFIRMED, VARIABLES = "mcpServers", "confirmed", "variables"


def member_files(source: Source) -> list[str]:
    """Returns the YAML files of a bundle's sub-agents and MCP servers, at any depth."""
    return source.under("", rf"(agents/[^/]+/)*(agents/[^/]+/config\.yaml|{MCP_FILE})")


def find_root(source: Source) -> tuple[str, Node]:
    """Returns the bundle's `config.yaml`, or else the only single-file agent at the top level."""
    tops = [CONFIG] if CONFIG in source.files else source.under("", r"[^/]+\.(?i:ya?ml)")
    if not tops:
        inner = source.under("", r"[^/]+/[^/]+\.(?i:ya?ml)")
        hint = f"; pack the contents of {inner[0].split('/')[0]}/, not the folder" if inner else ""
        raise Invalid(f"there is no {CONFIG} and no other YAML file at the top level{hint}")
    if len(tops) == 1:
        return tops[0], source.yaml(tops[0])
    agents, unreadable = [], []
    for file in tops:
        try:
            node = source.yaml(file)
        except Invalid as error:
            unreadable.append(error)
            continue
        name, prompt, instructions, version = (
            node.get(key).value for key in ("name", "prompt", "instructions", "spec_version")
        )
        if name and (prompt or instructions) and version is None:
            agents.append((file, node))
    if len(agents) > 1:
        raise refusal(agents[1][0], f"is a second agent beside {agents[0][0]}; give only one")
    if agents:
        return agents[0]
    if unreadable:
        raise unreadable[0]
    raise refusal(
        tops[0], "is not an agent with a name and a prompt, nor is any YAML file beside it"
    )


def named_file(text: str, folder: str = "") -> str | None:
    """Reads a one-line prompt as a path. Returns None unless it is inside the agent's folder."""
    path = posixpath.normpath(text.strip().replace("\\", "/"))
    if "\n" in path or len(path) > 255 or path.startswith("/") or path.split("/")[0] == "..":
        return None
    return folder + path


@dataclass(frozen=True)
class AgentFile:
    name: str
    root: Node

    @property
    def is_unused(self) -> bool:
        """Whether it is an `.mcp.json` in which no server is confirmed."""
        return bool(re.fullmatch(MCP_JSON, self.name)) and not any(
            server.get(CONFIRMED).value is True for _, server in self.root.get(SERVERS).children()
        )

    def scalars(self) -> Iterator[tuple[KeyPath, Node, str]]:
        """Yields every non-empty scalar. One that has aliases is yielded once for each path."""
        for path, node in self.root.walk():
            if path and node.text and node.value is not None:
                yield path, node, node.text

    def rewritten(self, content: bytes, values: dict[Node, str]) -> bytes:
        """Replaces these values, and keeps every other character of the file."""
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
    """Yields the root file, then those of sub-agents and MCP servers."""
    source = Source(files)
    yield AgentFile(*find_root(source))
    for name in member_files(source):
        yield AgentFile(name, source.yaml(name))
    for name in source.under("", MCP_JSON):
        with suppress(Invalid):  # The first release stored this file without parsing it.
            yield AgentFile(name, source.yaml(name))


def follow_rename(before: dict[str, bytes], after: dict[str, bytes], name: str) -> dict[str, bytes]:
    """If the file `name` is a sub-agent whose name changed, change its parent's list to match."""
    old, new = ({file.name: file for file in agent_files(each)} for each in (before, after))
    parent = new.get("/".join([*name.split("/")[:-3], CONFIG]))
    if parent is None or parent.name == name or name not in old.keys() & new.keys():
        return after
    old_name, new_name = (files[name].root.get("name").text for files in (old, new))
    listed = (node for _, node in parent.root.get("tools").get("agents").children())
    values = {node: new_name for node in listed if new_name and node.text == old_name != new_name}
    return after | {parent.name: parent.rewritten(after[parent.name], values)}

"""Which of an archive's files say what the agent is."""

import posixpath

from omnigent.core.errors import Invalid
from sessions_app.agents.document import Node, refusal
from sessions_app.agents.source import Source

CONFIG = "config.yaml"
YAML_SUFFIXES = (".yaml", ".yml")
MCP_FILE = r"tools/mcp/[^/]+\.(?i:ya?ml)"


def member_files(source: Source) -> list[str]:
    """The YAML files of a bundle's sub-agents and MCP servers, at any depth."""
    return source.under("", rf"(agents/[^/]+/)*(agents/[^/]+/config\.yaml|{MCP_FILE})")


def find_root(source: Source) -> tuple[str, Node]:
    """The bundle's `config.yaml`, or else the one single-file agent at the top."""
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
    """The path that a one-line prompt would name, if it stays inside the agent's folder."""
    path = posixpath.normpath(text.strip().replace("\\", "/"))
    if "\n" in path or len(path) > 255 or path.startswith("/") or path.split("/")[0] == "..":
        return None
    return folder + path

"""Expands `${VAR}` in credentials. This runs on the author's machine, never on an upload."""

import re
from collections.abc import Iterator, Mapping

from sessions_app.agents.document import KeyPath, Node, format_path, refusal
from sessions_app.agents.layout import AgentFile, agent_files
from sessions_app.agents.secret_references import REFERENCE

_VARIABLE = re.compile(r"\$(?:\{([^{}]*)\}|([A-Za-z_]\w*))", re.ASCII)
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)


def expand(files: dict[str, bytes], environ: Mapping[str, str]) -> dict[str, bytes]:
    """Fill variables into credentials, MCP settings and builtin settings.

    Raises `Invalid`, naming the key, for a variable that is not set.
    """
    expanded = dict(files)
    for file in agent_files(files):
        values = {node: _fill(text, environ, file.name, path) for path, node, text in _uses(file)}
        expanded[file.name] = file.rewritten(files[file.name], values)
    return expanded


def unexpanded(files: dict[str, bytes]) -> list[str]:
    """The keys whose value has a `${VAR}` that `expand` would fill."""
    return [
        f"{file.name}: {format_path(path)}"
        for file in agent_files(files)
        for path, _, text in _uses(file)
        if any(_NAME.fullmatch(found[1] or found[2] or "") for found in _VARIABLE.finditer(text))
    ]


def _uses(file: AgentFile) -> list[tuple[KeyPath, Node, str]]:
    is_server = file.name.split("/")[-3:-1] == ["tools", "mcp"]
    places = set(_server(file.root) if is_server else _agent(file.root))
    return [each for each in file.scalars() if each[1] in places and _VARIABLE.search(each[2])]


def _fill(text: str, environ: Mapping[str, str], file: str, path: KeyPath) -> str:
    def value(match: re.Match[str]) -> str:
        if REFERENCE.fullmatch(match[0]):  # The server fills it when the agent runs.
            return match[0]
        name = match[2] or match[1]
        if not _NAME.fullmatch(name):
            raise refusal(file, "has a ${...} that holds more than a variable's name", path)
        if name not in environ:
            raise refusal(file, f"needs the environment variable {name}, which is not set", path)
        return environ[name]

    return _VARIABLE.sub(value, text)


def _agent(agent: Node) -> Iterator[Node]:
    for block in (agent.get("executor"), agent.get("llm"), agent.get("subtasks").get("executor")):
        for place in (block, block.get("config")):
            yield place.get("auth").get("api_key")
            yield place.get("auth").get("base_url")
            yield from _values(place.get("connection"))
    for builtin in _values(agent.get("tools").get("builtins")):
        yield from (setting for key, setting in builtin.children() if key != "name")
    for tool in _values(agent.get("tools")):
        kind = (tool.get("type").text or "").lower()
        if kind == "mcp":
            yield from _server(tool)
        elif kind == "agent":
            yield from _agent(tool)


def _server(server: Node) -> list[Node]:
    return [server.get("url"), *_values(server.get("headers")), *_values(server.get("env"))]


def _values(node: Node) -> list[Node]:
    return [child for _, child in node.children()]

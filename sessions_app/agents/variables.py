"""`${VAR}` in credentials, expanded on the author's machine and never in an upload."""

import re
from collections.abc import Iterator, Mapping

from sessions_app.agents.document import KeyPath, Node, refusal
from sessions_app.agents.rewrite import agent_files

_VARIABLE = re.compile(r"\$(?:\{([^{}]*)\}|([A-Za-z_]\w*))", re.ASCII)
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)


def expand(files: dict[str, bytes], environ: Mapping[str, str]) -> dict[str, bytes]:
    """Fill variables into credentials, MCP settings and builtin settings.

    Raises `Invalid`, naming the key, for a variable that is not set.
    """
    expanded = dict(files)
    for file in agent_files(files):
        is_server = file.name.split("/")[-3:-1] == ["tools", "mcp"]
        places = set(_server(file.root) if is_server else _agent(file.root))
        values = {
            node: _fill(text, environ, file.name, path)
            for path, node, text in file.scalars()
            if node in places and _VARIABLE.search(text)
        }
        expanded[file.name] = file.rewritten(files[file.name], values)
    return expanded


def _fill(text: str, environ: Mapping[str, str], file: str, path: KeyPath) -> str:
    def value(match: re.Match[str]) -> str:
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

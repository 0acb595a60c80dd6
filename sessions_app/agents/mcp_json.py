"""Parses Claude Code's `.mcp.json`, and fills in its variables."""

import json
import re
from collections.abc import Mapping
from typing import Any

from omnigent.core.text import Json, from_json
from sessions_app.agents.document import refusal
from sessions_app.agents.layout import CONFIRMED, SERVERS, VARIABLES
from sessions_app.agents.section import Section
from sessions_app.agents.source import Source
from sessions_app.agents.spec import McpServer
from sessions_app.agents.tools import ToolNames, read_mcp_server

_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}", re.ASCII)
_TYPES = ("stdio", "http", "streamable-http")
_SHOWN_KEYS = ("args", "url")  # Unlike `env` and `headers`, these are not masked as a whole.


def parse(source: Source, file: str) -> Json:
    """Returns the whole file. A server in it is a map, whose keys are not yet checked."""
    try:
        data = from_json(source.text(file).strip() or "{}")
    except ValueError as error:
        raise refusal(file, f"is not valid JSON: {error}") from None
    servers = data.get(SERVERS, {}) if isinstance(data, dict) else None
    if not isinstance(servers, dict) or not all(isinstance(s, dict) for s in servers.values()):
        raise refusal(file, f'must look like {{"{SERVERS}": {{"NAME": {{"command": "..."}}}}}}')
    return data


def variables_of(server: Json) -> list[str]:
    return sorted({found[1] for found in _VARIABLE.finditer(json.dumps(server))})


def expand(value: Any, environ: Mapping[str, str]) -> Any:
    """Fills `${VAR}` and `${VAR:-default}`. Like Claude Code, it leaves an unset one as written."""
    if isinstance(value, dict):
        return {key: expand(each, environ) for key, each in value.items()}
    if isinstance(value, list):
        return [expand(each, environ) for each in value]
    if isinstance(value, str):
        return _VARIABLE.sub(lambda v: environ.get(v[1], v[0] if v[2] is None else v[2]), value)
    return value


def confirmed(server: Json, environ: Mapping[str, str]) -> Json:
    """Marks a server as confirmed, and gives it its variables.

    Those of `args` and `url` are stored beside them, where they can be masked.
    """
    shown = {key: server[key] for key in _SHOWN_KEYS if key in server}
    values = {name: environ[name] for name in variables_of(shown) if name in environ}
    values = _stored_variables(server) | values
    return expand(server, environ) | shown | {CONFIRMED: True, VARIABLES: values}


def _stored_variables(server: Json) -> dict[str, str]:
    stored = server.get(VARIABLES)
    return {name: str(value) for name, value in stored.items()} if isinstance(stored, dict) else {}


def _filled(server: Json) -> Json:
    stored = _stored_variables(server)
    return {
        key: expand(value, stored if key in _SHOWN_KEYS else {})
        for key, value in server.items()
        if key not in (CONFIRMED, VARIABLES)
    }


def tool_prefix(server_name: str) -> str:
    return re.sub(r"[^\w-]", "_", server_name, flags=re.ASCII)


def read_servers(source: Source, file: str) -> list[McpServer]:
    """Returns the confirmed servers. Their variables never come from the server's environment."""
    data = parse(source, file)
    written, data[SERVERS] = data.get(SERVERS, {}), {}
    for key, each in written.items():
        if each.get(CONFIRMED) is True:
            data[SERVERS][key] = _filled(each)
        else:
            source.warnings.append(
                f"{file}: {json.dumps(key[:60])} is left out, because nobody has confirmed it. "
                f'To use it, add "{CONFIRMED}": true to it'
            )
    source.yaml(file)  # Its secrets are masked by their places in the YAML that it also is.
    root = Section(source, file, Source({}).yaml(file, json.dumps(data)))
    block, names, servers = root.section(SERVERS), ToolNames(), []
    for key in block.keys:
        server = block.section(key)
        if (kind := server.get("type", str, "stdio").lower()) not in _TYPES:
            server.warn("type", f"is {kind[:60]}, so the server is left out: use stdio or http")
            server.rest()
            continue
        for name in variables_of(data[SERVERS][key]):
            block.warn(key, f"uses the variable {name}, which has no value")
        read = read_mcp_server(server, block.name(key, tool_prefix(key)), names)
        servers.append(read.model_copy(update={"variables": _stored_variables(written[key])}))
    root.warn_unknown_keys()
    return servers

"""Parses an agent's functions, MCP servers and builtins, and checks that their names differ."""

import ast
import warnings
from collections.abc import Callable
from typing import Any

from sessions_app.agents import json_schemas
from sessions_app.agents.document import KeyPath, format_path, refusal
from sessions_app.agents.executors import read_url
from sessions_app.agents.section import Section
from sessions_app.agents.source import Source
from sessions_app.agents.spec import FunctionTool, McpServer

MAX_PYTHON_BYTES = 128 * 1024
BUILTINS = (
    "upload_file",
    "list_files",
    "download_file",
    "search_conversations",
    "web_search",
    "web_fetch",
    "sys_add_policy",
)
_RESERVED_NAMES = ("load_skill", "read_skill_file", "list_comments", "update_comment")


class ToolNames:
    """The names that one agent's model is offered, and where each was declared."""

    def __init__(self) -> None:
        self._owners = dict.fromkeys(_RESERVED_NAMES, "a built-in tool")

    def reserve(self, name: str, file: str, path: KeyPath = ()) -> None:
        owner = "the built-in sys_ tools" if name.startswith("sys_") else self._owners.get(name)
        if owner:
            raise refusal(file, f"gives the tool name {name}, which collides with {owner}", path)
        self._owners[name] = f"{format_path(path)} in {file}" if path else f"a tool in {file}"

    def may_have(self, name: str) -> bool:
        """Accepts any `sys_` or MCP tool's name, because those are known only at run time."""
        server = f"{name.partition('__')[0]}__*"
        return name.startswith("sys_") or name in self._owners or server in self._owners

    def only(self, kept: Callable[[str], bool]) -> "ToolNames":
        other = ToolNames()
        other._owners |= {name: owner for name, owner in self._owners.items() if kept(name)}
        return other


def kind_of(tools: Section, name: str) -> str:
    """Returns the `type` of an entry in a `tools` map."""
    if (word := tools.peek(name)) in ("self", "inherit"):
        return word
    tool = tools.section(name)
    kind = tool.choice("type", ("function", "agent", "mcp", "skill", "handoff"), "function")
    return "self" if kind == "agent" and tool.peek("spec") == "self" else kind


def read_function(tools: Section, name: str, names: ToolNames) -> FunctionTool:
    tool = tools.section(name)
    if not any(map(tool.has, ("type", "callable", "runtime"))):
        raise tool.refusal("callable", "is missing; or give type: agent or type: mcp")
    names.reserve(tools.name(name, name), tool.file, tool.path)
    if tool.choice("runtime", ("server", "client"), "server") == "server":
        target = tool.import_path("callable")
    elif tool.has("callable"):
        raise tool.refusal("callable", "cannot be given with runtime: client")
    else:
        target = None
        tool.require("parameters", dict)
        tool.warn_if_set("idempotent", remark="has no effect with runtime: client")
    parameters = read_schema(tool, "parameters")
    return tool.build(FunctionTool, name=name, callable=target, parameters=parameters)


def read_mcp_server(server: Section, name: str, names: ToolNames) -> McpServer:
    names.reserve(f"{name}__*", server.file, server.path)
    if server.has("url") and server.has("command"):
        raise server.refusal("url", "cannot be given together with command")
    over_http = server.has("url")
    if server.has("transport"):
        over_http = server.choice("transport", ("http", "stdio")) == "http"
    elif not over_http and not server.has("command"):
        raise server.refusal("command", "is missing; an MCP server needs a command or a url")
    server.require("url" if over_http else "command")
    server.warn_if_set(*(("args", "env") if over_http else ("headers",)), "description")
    used = ("headers",) if over_http else ("command", "args", "env")
    values = server.fields(McpServer, *used, "tools", "keep_alive")
    idempotent = _idempotent_tools(server, values.get("tools"))
    return McpServer(name=name, url=read_url(server, "url"), idempotent=idempotent, **values)


def _idempotent_tools(server: Section, offered: tuple[str, ...] | None) -> bool | tuple[str, ...]:
    if isinstance(server.peek("idempotent"), bool | None):
        return server.get("idempotent", bool, False)
    if not isinstance(server.peek("idempotent"), list):
        raise server.refusal("idempotent", "must be true, false or a list of the server's tools")
    names = server.strings("idempotent")
    for name in names:
        if offered is not None and name not in offered:
            server.warn("idempotent", f"names {name[:60]!r}, which is not in tools")
    return names


def read_builtins(tools: Section, names: ToolNames) -> list[str]:
    found: list[str] = []
    for index, entry in enumerate(tools.items("builtins")):
        name = entry.text
        if name is None:
            settings = tools.section("builtins", index)
            name = settings.require("name")
            settings.warn_if_set(*settings.unread())
        if name not in BUILTINS:
            tools.warn(("builtins", index), f"is skipped: there is no builtin {name[:60]!r}")
        elif name not in found:
            if not name.startswith("sys_"):  # No other tool can have such a name.
                names.reserve(name, tools.file, (*tools.path, "builtins", index))
            found.append(name)
    return found


def python_tool_names(source: Source, file: str) -> list[str]:
    """Lists the functions that a file marks with `@tool`, without running the file."""
    size = len(source.files[file])
    if size > MAX_PYTHON_BYTES:  # A syntax tree can take 500 times its source's memory.
        raise refusal(file, f"is larger than {MAX_PYTHON_BYTES >> 10} KiB; split it")
    source.count_usage(file, parsed=size)
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(source.normalized_text(file))
    except SyntaxError as error:
        raise refusal(file, f"line {error.lineno} is not valid Python: {error.msg}") from None
    except (MemoryError, RecursionError):
        raise refusal(file, "is nested too deeply for Python to read") from None
    return [
        function.name
        for function in module.body
        if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef)
        and any(_is_tool(decorator) for decorator in function.decorator_list)
    ]


def _is_tool(decorator: ast.expr) -> bool:
    match decorator.func if isinstance(decorator, ast.Call) else decorator:
        case ast.Name(id="tool") | ast.Attribute(attr="tool"):
            return True
    return False


def read_schema(section: Section, key: str) -> dict[str, Any] | None:
    schema = section.get(key, dict[str, Any])
    if schema is not None and (problem := json_schemas.find_problem(schema)):
        raise section.refusal((key, *problem.path), problem.cause)
    return schema

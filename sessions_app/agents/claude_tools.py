"""Maps the tools that a Claude Code sub-agent lists to ours."""

import re
from collections.abc import Iterator

from sessions_app.agents.section import Section
from sessions_app.agents.spec import AgentSpec, McpServer, OsEnv

# Our tool for each of Claude Code's. Searching is done in the shell.
_WORKSPACE_TOOLS = {
    "read": "read",
    "write": "write",
    "edit": "edit",
    "multiedit": "edit",
    **dict.fromkeys(("bash", "grep", "glob", "ls"), "shell"),
}
_WRITERS = {"write", "edit", "multiedit", "bash"}
_BUILTINS = {"webfetch": "web_fetch", "websearch": "web_search"}
_KNOWN = {*_WORKSPACE_TOOLS, *_BUILTINS, "skill"}
_ENTRY = re.compile(r"([\w*-]+)(\([^)]*\))?")  # Such as `Read` or `Bash(git diff:*)`.


def with_listed_tools(front: Section, agent: AgentSpec) -> AgentSpec:
    """Applies `tools`, `disallowedTools` and `permissionMode` to an agent that has every tool."""
    listed = list(_names(front, "tools", agent))
    denied = list(_names(front, "disallowedtools", agent))
    has_all = not front.has("tools") or "*" in listed
    inherited = {name for name, ours in _BUILTINS.items() if ours in agent.builtins}
    allowed = {name.lower() for name in listed}
    if has_all:
        allowed |= _KNOWN.difference(_BUILTINS) | inherited
    refused = {name.lower() for name in denied}
    if "bash" in refused:  # The shell that searches would still run commands.
        refused |= {"grep", "glob", "ls"}
    if "edit" in refused:
        refused.add("multiedit")
    if (mode := front.get("permissionmode", str, "default").lower()) == "plan":
        refused |= _WRITERS
    elif mode != "default":
        front.warn("permissionmode", "has no effect unless it is plan")
    allowed -= refused
    if agent.os_env is None and not has_all and allowed & _WORKSPACE_TOOLS.keys():
        front.warn("tools", "has file or shell tools, which need os_env in the lead's YAML")
    servers = (_server(each, None if has_all else listed, denied) for each in agent.mcp_servers)
    changes = {
        "os_env": agent.os_env and _os_env(agent.os_env, allowed),
        "builtins": tuple(ours for name, ours in _BUILTINS.items() if name in allowed),
        "skills": agent.skills if "skill" in allowed or front.has("skills") else (),
        "mcp_servers": tuple(filter(None, servers)),
    }
    return agent.model_copy(update=changes)


def _names(front: Section, key: str, agent: AgentSpec) -> Iterator[str]:
    servers = {f"mcp__{server.name}".lower() for server in agent.mcp_servers}
    for name, pattern in _ENTRY.findall(",".join(front.strings(key))):
        is_mcp = any(f"{name}__".lower().startswith(f"{server}__") for server in servers)
        if not (is_mcp or name.lower() in _KNOWN or name in ("*", "mcp__*")):
            if key == "tools":
                front.warn(key, f"names {name[:60]}, which this agent cannot have here")
        elif pattern and key == "tools":
            is_bash = name.lower() == "bash"
            effect = "is a shell that cannot write by itself" if is_bash else "is left out"
            front.warn(key, f"has {name}{pattern[:60]}, which {effect}: patterns are not enforced")
            yield from ["grep"] if is_bash else []
        else:
            yield name


def _os_env(lead: OsEnv, allowed: set[str]) -> OsEnv:
    may_write = bool(allowed & _WRITERS)
    ours = {tool for name, tool in _WORKSPACE_TOOLS.items() if name in allowed}
    if not (may_write or lead.sandbox.enabled):  # Only a sandbox keeps a shell from writing.
        ours.discard("shell")
    changes = {} if may_write else {"write_paths": (), "write_files": ()}
    # Even with no tool it has a sandbox, for its MCP servers.
    tools = tuple(tool for tool in lead.tools if tool in ours)
    sandbox = lead.sandbox.model_copy(update=changes)
    return lead.model_copy(update={"tools": tools, "sandbox": sandbox})


def _server(server: McpServer, listed: list[str] | None, denied: list[str]) -> McpServer | None:
    allowed = {"*"} if listed is None else _tools_of(server, listed)
    refused = _tools_of(server, denied)
    if "*" in allowed:
        if server.tools is None:  # Its tools are unknown, so refusing one refuses them all.
            return None if refused else server
        allowed = set(server.tools)
    tools = (allowed if server.tools is None else allowed.intersection(server.tools)) - refused
    if not tools or "*" in refused:
        return None
    return server.model_copy(update={"tools": tuple(sorted(tools))})


def _tools_of(server: McpServer, names: list[str]) -> set[str]:
    """Reads `mcp__SERVER__TOOL`. `*` stands for all of the server's tools."""
    pattern = re.compile(rf"mcp__(?:\*|{re.escape(server.name)}(?:__(.+))?)", re.IGNORECASE)
    return {found[1] or "*" for found in map(pattern.fullmatch, names) if found}

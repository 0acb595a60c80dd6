"""Loads a single-file agent or a bundle into an `AgentSpec`."""

import re
from dataclasses import dataclass
from itertools import chain
from typing import Any

from omnigent.core.errors import Invalid
from sessions_app.agents import claude_code
from sessions_app.agents.delegation import read_delegation, read_subtasks
from sessions_app.agents.document import refusal
from sessions_app.agents.executors import read_executor
from sessions_app.agents.guardrails import read_guardrails
from sessions_app.agents.layout import CONFIG, MCP_FILE, find_root, member_files, named_file
from sessions_app.agents.os_env import read_os_env
from sessions_app.agents.section import Section
from sessions_app.agents.skills import read_skills
from sessions_app.agents.source import MAX_CHARACTERS, Source
from sessions_app.agents.spec import AgentSpec, Compaction, Executor, Limits
from sessions_app.agents.tools import (
    ToolNames,
    kind_of,
    python_tool_names,
    read_builtins,
    read_function,
    read_mcp_server,
)

MAX_SUB_AGENTS = 500
MAX_NESTING = 20

_PROMPT_FILES = ("AGENTS.md", "CLAUDE.md", ".cursorrules")
_PLAIN_KEYS = ("spawn", "timers", "scheduled_tasks", "coordination", "delivery", "variables")
_IGNORED_KEYS = (
    *("params", "interaction", "cancellable", "memories", "metadata", "workflow", "runtime"),
    *("input_type", "output_type", "policy_transparency", "terminals"),
)


@dataclass(frozen=True)
class Loaded:
    spec: AgentSpec
    warnings: tuple[str, ...]


def load(files: dict[str, bytes], *, trusted: bool = True) -> Loaded:
    """Validate an agent without importing or running any of its code.

    Raises `Invalid`, naming the file, the key and the cause. A key that is unknown or has no
    effect is a warning. So is a file of Claude Code's that cannot be used, and, unless `trusted`,
    a privileged server in `.mcp.json`.
    """
    source = Source(files)
    file, node = find_root(source)
    if node.value is None:
        raise refusal(file, "is empty")
    root = Section(source, file, node)
    if file == CONFIG:
        root.require("spec_version", Any)
    elif root.has("spec_version"):
        raise root.refusal("spec_version", f"belongs in a bundle; name this file {CONFIG}")
    name = _agent_name(root, "name", root.require("name"))
    if file != CONFIG and not root.has("instructions"):
        root.require("prompt")
    spec = _AgentReader(source, bundle=file == CONFIG).agent(root, name, None, 0)
    _check_size(spec, file)  # Before anything walks over its copies.
    for member in member_files(source):
        source.yaml(member)  # Even an unused one must parse, or its secrets could not be masked.
    try:
        extended = claude_code.extend(root, spec, trusted=trusted)
        _check_size(extended, file)
        spec = extended
    except Invalid as error:
        if root.has("claude_agent"):  # Then there is no agent without them.
            raise
        source.warnings.append(f"{error.message}. All of .claude and .mcp.json is left out")
    root.warn_unknown_keys()
    return Loaded(spec, tuple(dict.fromkeys(source.warnings)))


class _AgentReader:
    """Reads an agent and, recursively, its sub-agents."""

    def __init__(self, source: Source, *, bundle: bool) -> None:
        self.source, self.bundle = source, bundle
        self.declared: dict[str, str] = {}

    def agent(self, block: Section, name: str, parent: AgentSpec | None, depth: int) -> AgentSpec:
        if depth > MAX_NESTING:
            raise block.refusal("", f"is more than {MAX_NESTING} sub-agents deep")
        spec = self.settings(block, name, parent)
        executor = spec.executor
        if parent and executor.model is None:
            executor = executor.with_model_of(parent.executor)
        elif parent and _has_own_endpoint(parent.executor) and _uses_default_endpoint(executor):
            block.warn(
                "executor",
                "names a model but no auth, so it calls the server's default provider and not "
                "its parent's. To use the parent's, repeat its auth here",
            )
        # Sub-agents inherit the model in use, even if this agent inherited it too.
        above = spec.model_copy(update={"executor": executor})

        names, tools = ToolNames(), block.section("tools")
        values: dict[str, Any] = {"builtins": (), "mcp_servers": ()}
        if self.bundle or isinstance(tools.peek("builtins"), list | None):
            values["builtins"] = tuple(read_builtins(tools, names))
        read = self.bundle_tools if self.bundle else self.inline_tools
        own, children, copies = read(tools, names)
        sub_agents = []
        for child_name, child in children.items():
            delegation = read_delegation(child, child_name, names)
            sub_agent = self.agent(child, child_name, above, depth + 1)
            sub_agents.append(sub_agent.model_copy(update={"delegation": delegation}))
            if self.bundle:
                child.warn_unknown_keys()
        changes = [_copy_changes(tools, copy, names) for copy in copies]
        values |= own | {"subtasks": read_subtasks(block, executor, names)}
        spec = spec.model_copy(update=values | {"sub_agents": tuple(sub_agents)})
        sub_agents += [spec.model_copy(update=change) for change in changes]
        return spec.model_copy(update={"sub_agents": tuple(sub_agents)})

    def settings(self, block: Section, name: str, parent: AgentSpec | None) -> AgentSpec:
        """Parses everything except the agent's tools."""
        if self.bundle and block.get("spec_version", str, "1") != "1":
            raise block.refusal("spec_version", "must be 1")
        block.refuse_if_set("model_egress")
        block.warn_if_set(*_IGNORED_KEYS)
        block.warn_if_set("skills", remark="has no effect: only a bundle's own skills are offered")
        if parent:
            block.warn_if_set(
                "limits", remark="has no effect: the root agent's limits cover the tree"
            )
        inherited = parent.toolset if parent else "default"
        toolset = block.choice("toolset", ("default", "minimal"), inherited)
        return AgentSpec(
            name=name,
            description=self.description(block),
            prompt=self.prompt(block),
            executor=read_executor(block, parent.executor if parent else None, bundle=self.bundle),
            os_env=read_os_env(block, parent.os_env if parent else None),
            toolset="minimal" if toolset == "minimal" else "default",
            limits=Limits() if parent else block.section("limits").build(Limits),
            responder=block.import_path("responder") if block.has("responder") else None,
            compaction=block.section("compaction").build(Compaction),
            **block.fields(AgentSpec, *_PLAIN_KEYS, sharing="agent_session_sharing"),
            **block.fields(AgentSpec, async_enabled="async")
            | block.fields(AgentSpec, "async_enabled"),
            **read_guardrails(block, bundle=self.bundle),
        )

    def description(self, block: Section) -> str | None:
        """Omnigent ignores a single-file agent's description, so any value is accepted there."""
        if not self.bundle and isinstance(block.peek("description"), dict | list):
            block.warn("description", "is not text, and is ignored")
            return None
        return block.get("description")

    def prompt(self, block: Section) -> str:
        folder = block.file.removesuffix(CONFIG) if self.bundle else ""
        key = "instructions" if block.has("instructions") else "prompt"
        if key == "instructions":
            block.warn_if_set("prompt", remark="is ignored, because instructions is given")
        text = block.get(key, str, "")
        if self.bundle and not text:
            files = (folder + name for name in _PROMPT_FILES if folder + name in self.source.files)
            return next(map(self.source.normalized_text, files), "")
        if self.bundle or key == "instructions":
            if (file := named_file(text, folder)) and file in self.source.files:
                return self.source.normalized_text(file)
            if re.fullmatch(r"\S+\.(md|txt)", text):
                block.warn(key, "names no file of this agent, so it is the prompt's own text")
        return text

    def declare(self, block: Section, key: str, name: str) -> str:
        if name in self.declared:
            cause = f"repeats the sub-agent name {name}, already used in {self.declared[name]}"
            raise block.refusal(key, cause)
        self.declared[_agent_name(block, key, name)] = block.file
        if len(self.declared) > MAX_SUB_AGENTS:
            raise block.refusal(key, f"is past the limit of {MAX_SUB_AGENTS} sub-agents")
        return name

    def inline_tools(self, tools: Section, names: ToolNames) -> tuple[dict, dict, list[str]]:
        """Returns a single file's tool fields, its sub-agents and its `self` entries."""
        functions, servers, children, copies = [], [], {}, []
        for name in tools.keys:
            if name == "builtins" and isinstance(tools.peek(name), list | None):
                continue
            match kind_of(tools, name):
                case "function":
                    functions.append(read_function(tools, name, names))
                case "mcp":
                    server = tools.section(name)
                    servers.append(read_mcp_server(server, tools.name(name, name), names))
                case "agent":
                    tools.section(name).warn_if_set(
                        "spec", remark="has no effect unless it is self"
                    )
                    children[self.declare(tools, name, name)] = tools.section(name)
                case "self":
                    copies.append(self.declare(tools, name, name))
                case _:
                    tools.skip(name)
        return {"functions": tuple(functions), "mcp_servers": tuple(servers)}, children, copies

    def bundle_tools(self, tools: Section, names: ToolNames) -> tuple[dict, dict, list[str]]:
        """Like `inline_tools`, for a bundle, where most tools are files."""
        source, folder = self.source, tools.file.removesuffix(CONFIG)
        values = tools.fields(AgentSpec, tool_timeout="timeout")
        tools.warn_if_set("retry")
        tools.section("sandbox").refuse_if_set("container_image", "docker_image")
        tools.section("sandbox").warn_if_set("container_runtime")
        children = self.bundle_children(tools, folder)
        servers = []
        for name in tools.unread():
            if tools.node.get(name).get("type").value == "mcp":
                kind_of(tools, name)
                servers.append(read_mcp_server(tools.section(name), tools.name(name, name), names))
            else:
                tools.warn_if_set(
                    name, remark="is ignored: in a bundle, only MCP servers are inline"
                )
        for file in source.under(folder, MCP_FILE):
            server = Section(source, file, source.yaml(file))
            server.require("transport")
            servers.append(
                read_mcp_server(server, server.name("name", server.require("name")), names)
            )
            server.warn_unknown_keys()
        python_files = source.under(folder, r"tools/python/[^/]+\.py")
        for file in python_files:
            for name in python_tool_names(source, file):
                names.reserve(name, file)
        for file in source.under(folder, r"tools/typescript/.+"):
            source.warnings.append(f"{file}: is ignored: TypeScript tools are not run")
        values |= {"mcp_servers": tuple(servers), "python_files": tuple(python_files)}
        return values | {"skills": tuple(read_skills(source, folder))}, children, []

    def bundle_children(self, tools: Section, folder: str) -> dict[str, Section]:
        offered, found = tools.strings("agents"), {}
        for file in self.source.under(folder, r"agents/[^/]+/config\.yaml"):
            child = Section(self.source, file, self.source.yaml(file))
            if (name := child.require("name")) in offered:
                found[self.declare(child, "name", name)] = child
            else:
                child.warn("name", f"is not in tools.agents of {tools.file}, so it is not offered")
        for index, name in enumerate(offered):
            if name not in found:
                cause = f"is {name[:130]!r}, which is not the name in any {folder}agents/*/{CONFIG}"
                raise tools.refusal(("agents", index), cause)
        return {name: found[name] for name in offered}


def _has_own_endpoint(executor: Executor) -> bool:
    is_default = (executor.provider or "").lower() in ("", "openai", "anthropic")
    return bool(executor.base_url) or not is_default


def _uses_default_endpoint(executor: Executor) -> bool:
    return executor.harness != "scripted" and not executor.has_auth


def _agent_name(block: Section, key: str, name: str) -> str:
    if name == "ui":
        raise block.refusal(key, "cannot be ui, which is a reserved name")
    return block.name(key, name)


def _copy_changes(tools: Section, name: str, names: ToolNames) -> dict[str, Any]:
    """Returns the fields in which a `self` sub-agent differs from the agent that it copies."""
    if tools.peek(name) == "self":
        return {"name": name}
    block = tools.section(name)
    delegation = read_delegation(block, name, names)
    for key in ("prompt", "instructions", "executor", "tools", "os_env"):
        if block.has(key):
            raise block.refusal(key, "cannot be given with spec: self")
    return {"name": name, "delegation": delegation, **block.fields(AgentSpec, "description")}


def _check_size(spec: AgentSpec, file: str) -> None:
    """Checks the finished spec, which `self` and `inherit` can make larger than its files."""
    size = 0
    for count, agent in enumerate(chain([spec], spec.descendants())):
        size += len(agent.model_dump_json(exclude={"sub_agents"}))
        if count > MAX_SUB_AGENTS:
            raise refusal(file, f"has over {MAX_SUB_AGENTS} sub-agents, counting copies by self")
        if size > MAX_CHARACTERS:
            raise refusal(file, f"the agent has over {MAX_CHARACTERS >> 20} MiB of text in all")

"""Agent files, in either format, to an `AgentSpec`."""

import re
from dataclasses import dataclass
from itertools import chain
from typing import Any

from sessions_app.agents.delegation import read_delegation, read_subtasks
from sessions_app.agents.document import refusal
from sessions_app.agents.executors import read_executor
from sessions_app.agents.guardrails import read_guardrails
from sessions_app.agents.layout import CONFIG, MCP_FILE, find_root, member_files, named_file
from sessions_app.agents.os_env import read_os_env
from sessions_app.agents.section import Section
from sessions_app.agents.skills import read_skills
from sessions_app.agents.source import MAX_CHARACTERS, Source
from sessions_app.agents.spec import AgentSpec, Compaction, Limits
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
_PLAIN_KEYS = ("spawn", "timers", "coordination", "delivery", "variables")
_INERT_KEYS = (
    *("params", "interaction", "cancellable", "memories", "metadata", "workflow", "runtime"),
    *("input_type", "output_type", "policy_transparency", "terminals"),
)


@dataclass(frozen=True)
class Loaded:
    spec: AgentSpec
    warnings: tuple[str, ...]


def load(files: dict[str, bytes]) -> Loaded:
    """Validate an agent without importing or running any of its code.

    Raises `Invalid`, naming the file, the key and the cause. A key that is unknown or has no
    effect is a warning.
    """
    source = Source(files)
    file, node = find_root(source)
    if node.value is None:
        raise refusal(file, "is empty")
    root = Section(source, file, node)
    if file == CONFIG:
        root.need("spec_version", Any)
    elif root.has("spec_version"):
        raise root.refusal("spec_version", f"belongs in a bundle; name this file {CONFIG}")
    name = _agent_name(root, "name", root.need("name"))
    if file != CONFIG and not root.has("instructions"):
        root.need("prompt")
    spec = _Team(source, bundle=file == CONFIG).agent(root, name, None, 0)
    root.close()
    for member in member_files(source):
        source.yaml(member)  # Even an unused one must parse, or its secrets could not be masked.
    _check_size(spec, file)
    return Loaded(spec, tuple(dict.fromkeys(source.warnings)))


class _Team:
    """Reads an agent and, through it, its sub-agents."""

    def __init__(self, source: Source, *, bundle: bool) -> None:
        self.source, self.bundle = source, bundle
        self.declared: dict[str, str] = {}

    def agent(self, block: Section, name: str, parent: AgentSpec | None, depth: int) -> AgentSpec:
        if depth > MAX_NESTING:
            raise block.refusal("", f"is more than {MAX_NESTING} sub-agents deep")
        spec = self.settings(block, name, parent)
        executor = spec.executor
        if parent and executor.model is None:
            executor = executor.model_copy(update={"model": parent.executor.model})
        # What those below inherit: the model in use, even where it is not this agent's own.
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
                child.close()
        changes = [_copy_changes(tools, copy, names) for copy in copies]
        values |= own | {"subtasks": read_subtasks(block, executor, names)}
        spec = spec.model_copy(update=values | {"sub_agents": tuple(sub_agents)})
        sub_agents += [spec.model_copy(update=change) for change in changes]
        return spec.model_copy(update={"sub_agents": tuple(sub_agents)})

    def settings(self, block: Section, name: str, parent: AgentSpec | None) -> AgentSpec:
        """The agent without its tools."""
        if self.bundle and block.get("spec_version", str, "1") != "1":
            raise block.refusal("spec_version", "must be 1")
        block.unenforceable("model_egress")
        block.inert(*_INERT_KEYS)
        block.inert("skills", remark="has no effect: only a bundle's own skills are offered")
        if parent:
            block.inert("limits", remark="has no effect: the root agent's limits cover the tree")
        return AgentSpec(
            name=name,
            description=self.description(block),
            prompt=self.prompt(block),
            executor=read_executor(block, parent.executor if parent else None, bundle=self.bundle),
            os_env=read_os_env(block, parent.os_env if parent else None),
            limits=Limits() if parent else block.section("limits").build(Limits),
            responder=block.import_path("responder") if block.has("responder") else None,
            compaction=block.section("compaction").build(Compaction),
            **block.fields(AgentSpec, *_PLAIN_KEYS, sharing="agent_session_sharing"),
            **block.fields(AgentSpec, async_enabled="async")
            | block.fields(AgentSpec, "async_enabled"),
            **read_guardrails(block, bundle=self.bundle),
        )

    def description(self, block: Section) -> str | None:
        """Omnigent does not read a single file's, so there it may be anything."""
        if not self.bundle and isinstance(block.peek("description"), dict | list):
            block.warn("description", "is not text, and is ignored")
            return None
        return block.get("description")

    def prompt(self, block: Section) -> str:
        folder = block.file.removesuffix(CONFIG) if self.bundle else ""
        key = "instructions" if block.has("instructions") else "prompt"
        if key == "instructions":
            block.inert("prompt", remark="is ignored, because instructions is given")
        text = block.get(key, str, "")
        if self.bundle and not text:
            files = (folder + name for name in _PROMPT_FILES if folder + name in self.source.files)
            return next(map(self.source.prose, files), "")
        if self.bundle or key == "instructions":
            if (file := named_file(text, folder)) and file in self.source.files:
                return self.source.prose(file)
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
        """A single file's tools: the spec's fields, the sub-agents, and the `self` entries."""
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
                    tools.section(name).inert("spec", remark="has no effect unless it is self")
                    children[self.declare(tools, name, name)] = tools.section(name)
                case "self":
                    copies.append(self.declare(tools, name, name))
                case _:
                    tools.skip(name)
        return {"functions": tuple(functions), "mcp_servers": tuple(servers)}, children, copies

    def bundle_tools(self, tools: Section, names: ToolNames) -> tuple[dict, dict, list[str]]:
        """The same for a bundle, where most of them are files."""
        source, folder = self.source, tools.file.removesuffix(CONFIG)
        values = tools.fields(AgentSpec, tool_timeout="timeout")
        tools.inert("retry")
        tools.section("sandbox").unenforceable("container_image", "docker_image")
        tools.section("sandbox").inert("container_runtime")
        children = self.bundle_children(tools, folder)
        servers = []
        for name in tools.unread():
            if tools.node.get(name).get("type").value == "mcp":
                kind_of(tools, name)
                servers.append(read_mcp_server(tools.section(name), tools.name(name, name), names))
            else:
                tools.inert(name, remark="is ignored: in a bundle, only MCP servers are inline")
        for file in source.under(folder, MCP_FILE):
            server = Section(source, file, source.yaml(file))
            server.need("transport")
            servers.append(read_mcp_server(server, server.name("name", server.need("name")), names))
            server.close()
        python_files = source.under(folder, r"tools/python/[^/]+\.py")
        for file in python_files:
            for name in python_tool_names(source, file):
                names.claim(name, file)
        for file in source.under(folder, r"tools/typescript/.+"):
            source.warnings.append(f"{file}: is ignored: TypeScript tools are not run")
        values |= {"mcp_servers": tuple(servers), "python_files": tuple(python_files)}
        return values | {"skills": tuple(read_skills(source, folder))}, children, []

    def bundle_children(self, tools: Section, folder: str) -> dict[str, Section]:
        offered, found = tools.words("agents"), {}
        for file in self.source.under(folder, r"agents/[^/]+/config\.yaml"):
            child = Section(self.source, file, self.source.yaml(file))
            if (name := child.need("name")) in offered:
                found[self.declare(child, "name", name)] = child
            else:
                child.warn("name", f"is not in tools.agents of {tools.file}, so it is not offered")
        for index, name in enumerate(offered):
            if name not in found:
                cause = f"is {name[:130]!r}, which is not the name in any {folder}agents/*/{CONFIG}"
                raise tools.refusal(("agents", index), cause)
        return {name: found[name] for name in offered}


def _agent_name(block: Section, key: str, name: str) -> str:
    if name == "ui":
        raise block.refusal(key, "cannot be ui, which is a reserved name")
    return block.name(key, name)


def _copy_changes(tools: Section, name: str, names: ToolNames) -> dict[str, Any]:
    """What a `self` sub-agent does not take from the agent that it copies."""
    if tools.peek(name) == "self":
        return {"name": name}
    block = tools.section(name)
    delegation = read_delegation(block, name, names)
    for key in ("prompt", "instructions", "executor", "tools", "os_env"):
        if block.has(key):
            raise block.refusal(key, "cannot be given with spec: self")
    return {"name": name, "delegation": delegation, **block.fields(AgentSpec, "description")}


def _check_size(spec: AgentSpec, file: str) -> None:
    """`self` and `inherit` copy what was read once, so the result is measured as well."""
    size = 0
    for count, agent in enumerate(chain([spec], spec.descendants())):
        size += len(agent.model_dump_json(exclude={"sub_agents"}))
        if count > MAX_SUB_AGENTS:
            raise refusal(file, f"has over {MAX_SUB_AGENTS} sub-agents, counting copies by self")
        if size > MAX_CHARACTERS:
            raise refusal(file, f"the agent has over {MAX_CHARACTERS >> 20} MiB of text in all")

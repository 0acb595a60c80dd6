"""Adds what an agent's files hold in Claude Code's formats: sub-agents, skills and MCP servers."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from posixpath import basename

from omnigent.core.errors import Invalid
from sessions_app.agents import ceilings, mcp_json
from sessions_app.agents.claude_tools import with_listed_tools
from sessions_app.agents.document import refusal
from sessions_app.agents.front_matter import read_front_matter
from sessions_app.agents.layout import MCP_JSON
from sessions_app.agents.privileges import is_private
from sessions_app.agents.section import Section
from sessions_app.agents.skills import read_skill
from sessions_app.agents.source import Source
from sessions_app.agents.spec import AgentSpec, Delegation, Executor, McpServer, Skill

AGENT_FILE = r"(?i:\.claude/agents/.+\.md)"
_SKILL_FILE = r"(?i:\.claude/skills/[^/]+/SKILL\.md)"


def extend(root: Section, lead: AgentSpec, *, trusted: bool) -> AgentSpec:
    """What the agent's own YAML declares is kept, if both have the same name."""
    source = root.source
    servers, skills = _servers(source, lead, trusted), _skills(source, lead)
    lead = lead.model_copy(update={"mcp_servers": servers, "skills": skills})
    if file := root.get("claude_agent"):
        if file not in source.files:
            raise root.refusal("claude_agent", "names no file of this agent")
        alone = _agent(source, file, lead)
        executor = alone.executor.model_copy(update={"model": lead.executor.model})
        return alone.model_copy(update={"executor": executor, "limits": lead.limits})
    taken, added = {agent.name for agent in lead.descendants()}, []
    for file in source.under("", AGENT_FILE):
        with _skipped_if_invalid(source):
            agent = _agent(source, file, lead)
            if agent.name in taken:
                raise refusal(file, f"repeats the sub-agent name {agent.name}")
            if any(each.name == f"task_{agent.name}" for each in lead.functions):
                raise refusal(file, f"would repeat the tool name task_{agent.name}")
            if not trusted and (problem := next(ceilings.exceeded_by(agent), None)):
                raise refusal(file, problem.removesuffix("."))
            taken.add(agent.name)
            added.append(agent)
    return lead.model_copy(update={"sub_agents": (*lead.sub_agents, *added)})


@contextmanager
def _skipped_if_invalid(source: Source) -> Iterator[None]:
    """As in Claude Code, one bad file does not stop a project from running."""
    try:
        yield
    except Invalid as error:
        source.count_usage(error.message.partition(": ")[0])  # A limit on all files still applies.
        source.warnings.append(f"{error.message}. The file is left out")


def _servers(source: Source, lead: AgentSpec, trusted: bool) -> tuple[McpServer, ...]:
    servers = {server.name: server for server in lead.mcp_servers}
    for file in source.under("", MCP_JSON):
        found = []
        with _skipped_if_invalid(source):
            found = mcp_json.read_servers(source, file)
        for server in found:
            cause = "the agent has another server of that name" if server.name in servers else None
            if not trusted and (server.command or is_private(server.url or "")):
                cause = "only an admin may run a command or use a private address"
            if cause:
                source.warnings.append(f"{file}: {server.name} is left out: {cause}")
            else:
                servers[server.name] = server
    return tuple(servers.values())


def _skills(source: Source, lead: AgentSpec) -> tuple[Skill, ...]:
    skills = {skill.name: skill for skill in lead.skills}
    for file in source.under("", _SKILL_FILE):
        with _skipped_if_invalid(source):
            skill = read_skill(source, file)
            if skills.setdefault(skill.name, skill) is not skill:
                raise refusal(file, f"has the same folder name as {skills[skill.name].folder}")
    return tuple(skills.values())


def _agent(source: Source, file: str, lead: AgentSpec) -> AgentSpec:
    """It has the lead's model, credentials, sandbox and policies, and the tools that it lists."""
    front, prompt = read_front_matter(source, file)
    if not front.keys:
        raise refusal(file, "must start with its name and description between two --- lines")
    name = front.name("name", re.sub(r"\s+", "-", front.get("name", str, basename(file)[:-3])))
    front.peek("color")
    if front.get("model", str, "inherit").lower() != "inherit":
        front.warn("model", "has no effect: every agent runs on the lead's model")
    changes = front.fields(Executor, max_iterations="maxturns", reasoning_effort="effort")
    in_background = str(front.peek("background")).lower() == "true"
    agent = AgentSpec(
        name=name,
        description=front.require("description"),
        prompt="\n\n".join([prompt, *_preloaded_skills(front, lead)]).strip(),
        executor=lead.executor.model_copy(update={"model": None, "script": (), **changes}),
        delegation=Delegation(call=("background" if in_background else "task",)),
        **{field: getattr(lead, field) for field in _INHERITED},
    )
    agent = with_listed_tools(front, agent)
    front.warn_if_set("hooks", "mcpservers", "memory", "isolation", "initialprompt")
    front.warn_unknown_keys()
    return agent


_INHERITED = (
    *("os_env", "mcp_servers", "skills", "builtins", "tool_timeout"),
    *("policies", "labels", "label_values", "ask_timeout"),
)


def _preloaded_skills(front: Section, lead: AgentSpec) -> Iterator[str]:
    skills = {skill.name.lower(): skill for skill in lead.skills}
    for name in re.findall(r"[\w.:-]+", ",".join(front.strings("skills"))):
        if skill := skills.get(name.lower()):
            front.source.count_usage(front.file, characters=len(skill.instructions))
            yield f"# The skill {skill.name}\n\n{skill.instructions}"
        else:
            front.warn("skills", f"names {name[:60]}, which is not a skill of this project")

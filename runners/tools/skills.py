"""Tools that read the skills of an agent's bundle."""

from collections.abc import Iterator
from posixpath import normpath

from files import kinds
from files.text import decode
from omnigent.core.errors import Invalid
from runners.tools.base import Effect, Invocation, Tool, tool
from runners.tools.runtime.programs import skill_folders, workspace_for
from runners.turn_context import TurnContext
from sessions_app import catalog
from sessions_app.agents.spec import Skill


def offer(ctx: TurnContext) -> Iterator[Tool]:
    skills = ctx.spec.skills
    if skills:
        roster = "".join(f"\n- {skill.name}: {skill.description}" for skill in skills)
        yield load_skill.replace(description=f"{load_skill.description} The skills:{roster}")
    if any(skill.files for skill in skills):
        yield read_skill_file


def _find(inv: Invocation, name: str) -> Skill:
    skills = {skill.name: skill for skill in inv.ctx.spec.skills}
    if name not in skills:
        raise Invalid(f"skill {name!r} not found. Available skills: {list(skills)}")
    return skills[name]


@tool(Effect.NONE)
def load_skill(inv: Invocation, name: str) -> str:
    """Get a skill's instructions. Load one before you do the kind of work that it describes."""
    skill, ctx = _find(inv, name), inv.ctx
    if not skill.files or not (ctx.spec.os_env or ctx.host):
        return skill.instructions
    folder = skill_folders(ctx, workspace_for(ctx).tree)[name]
    return f"{skill.instructions}\n\nYour shell can read and run them in {folder}"


@tool(Effect.NONE)
def read_skill_file(inv: Invocation, skill_name: str, path: str) -> str:
    """Read one of the files that a skill lists."""
    skill, path = _find(inv, skill_name), normpath(path)
    if path not in skill.files:
        raise Invalid(f"skill {skill.name!r} has no file {path!r}. Its files: {list(skill.files)}")
    content = catalog.file_of(
        inv.session.agent, inv.ctx.turn.agent_version, f"{skill.folder}/{path}"
    )
    text = decode(content).text
    if not kinds.looks_like_text(content[: kinds.HEAD_BYTES]) and text:
        raise Invalid(f"{path} is not UTF-8 text")
    return text

"""Tools that read the skills of an agent's bundle."""

from collections.abc import Iterator
from posixpath import normpath

from omnigent.core.errors import Invalid
from runners.tools import bundles
from runners.tools.base import Effect, Tool, Use, tool
from runners.tools.workspace import workspace_for
from runners.work import Work
from sessions_app import catalog
from sessions_app.agents.spec import Skill


def offer(work: Work) -> Iterator[Tool]:
    skills = work.spec.skills
    if skills:
        roster = "".join(f"\n- {skill.name}: {skill.description}" for skill in skills)
        yield load_skill.but(description=f"{load_skill.description} The skills:{roster}")
    if any(skill.files for skill in skills):
        yield read_skill_file


def _find(use: Use, name: str) -> Skill:
    skills = {skill.name: skill for skill in use.work.spec.skills}
    if name not in skills:
        raise Invalid(f"skill {name!r} not found. Available skills: {list(skills)}")
    return skills[name]


@tool(Effect.NONE)
def load_skill(use: Use, name: str) -> str:
    """Get a skill's instructions. Load one before you do the kind of work that it describes."""
    skill, work = _find(use, name), use.work
    if not skill.files or not (work.spec.os_env or work.host):
        return skill.instructions
    folder = bundles.skill_folders(work, workspace_for(work).tree)[name]
    return f"{skill.instructions}\n\nYour shell can read and run them in {folder}"


@tool(Effect.NONE)
def read_skill_file(use: Use, skill_name: str, path: str) -> str:
    """Read one of the files that a skill lists."""
    skill, path = _find(use, skill_name), normpath(path)
    if path not in skill.files:
        raise Invalid(f"skill {skill.name!r} has no file {path!r}. Its files: {list(skill.files)}")
    content = catalog.file_of(
        use.session.agent, use.work.turn.agent_version, f"{skill.folder}/{path}"
    )
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Invalid(f"{path} is not UTF-8 text") from None

"""Parses a bundle's `skills/<name>/SKILL.md` files."""

import re
from posixpath import basename, dirname

from sessions_app.agents.document import refusal
from sessions_app.agents.front_matter import read_front_matter
from sessions_app.agents.source import Source
from sessions_app.agents.spec import Skill

MAX_DESCRIPTION = 1536


def read_skills(source: Source, folder: str) -> list[Skill]:
    files = source.under(f"{folder}skills/", r"([^/]+/){1,2}(?i:SKILL\.md)")
    skill_folders = {dirname(file) for file in files}
    skills: dict[str, Skill] = {}
    for file in files:
        if dirname(dirname(file)) in skill_folders:  # It is one of another skill's files.
            continue
        skill = read_skill(source, file)
        if skill.name in skills:
            raise refusal(file, f"has the same folder name as {skills[skill.name].folder}")
        skills[skill.name] = skill
    return list(skills.values())


def read_skill(source: Source, file: str) -> Skill:
    folder = dirname(file)
    name = basename(folder)
    if not re.fullmatch(r"\w[\w.-]{0,63}", name, re.ASCII):
        raise refusal(file, "its folder's name must be 1 to 64 letters, digits, _, . or -")
    front, body = read_front_matter(source, file)
    front.peek("name")  # A skill is known by its folder.
    description = front.get("description") or body.strip().partition("\n\n")[0].lstrip("# ")
    if not description:
        raise front.refusal("description", "is missing")
    if len(description) > MAX_DESCRIPTION:
        front.warn("description", f"is cut to {MAX_DESCRIPTION} characters")
    hidden = str(front.peek("user-invocable")).lower() in ("false", "no", "off", "0")
    inside = (path for path in source.under(f"{folder}/") if path != file)
    skill = Skill(
        name=name,
        description=description[:MAX_DESCRIPTION],
        text=body.strip(),
        folder=folder,
        files=tuple(path.removeprefix(f"{folder}/") for path in inside),
        user_invocable=not hidden,
    )
    front.warn_unknown_keys()
    return skill

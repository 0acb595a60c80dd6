"""A bundle's `skills/<name>/SKILL.md` files."""

import re
from posixpath import basename, dirname

from sessions_app.agents.document import refusal
from sessions_app.agents.section import Section
from sessions_app.agents.source import Source
from sessions_app.agents.spec import Skill

MAX_DESCRIPTION = 1024

_FRONT_MATTER = re.compile(r"\s*---[ \t]*(\n.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)


def read_skills(source: Source, folder: str) -> list[Skill]:
    files = source.under(f"{folder}skills/", r"([^/]+/){1,2}(?i:SKILL\.md)")
    homes = {dirname(file) for file in files}
    skills: dict[str, Skill] = {}
    for file in files:
        if dirname(dirname(file)) in homes:  # Just one of another skill's files.
            continue
        skill = _skill(source, file)
        if skill.name in skills:
            raise refusal(file, f"has the same folder name as {skills[skill.name].folder}")
        skills[skill.name] = skill
    return list(skills.values())


def _skill(source: Source, file: str) -> Skill:
    folder = dirname(file)
    name = basename(folder)
    if not re.fullmatch(r"[a-z0-9-]{1,64}", name):
        raise refusal(file, "its folder's name must be 1 to 64 lower-case letters, digits or -")
    parts = _FRONT_MATTER.match(source.prose(file))
    if not parts:
        raise refusal(file, "must start with its name and description between two --- lines")
    front = Section(source, file, source.yaml(file, parts[1]))
    front.need("name")
    if len(description := front.need("description")) > MAX_DESCRIPTION:
        raise front.refusal("description", f"is longer than {MAX_DESCRIPTION} characters")
    inside = (path for path in source.under(f"{folder}/") if path != file)
    skill = Skill(
        name=name,
        description=description,
        text=parts[2].strip(),
        folder=folder,
        files=tuple(path.removeprefix(f"{folder}/") for path in inside),
        **front.fields(Skill, user_invocable="user-invocable"),
    )
    front.close()
    return skill

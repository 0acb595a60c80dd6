"""An agent's own files on disk, for the programs and scripts among them."""

from pathlib import Path

from files.workspace.tree import TreeFolder
from runners.work import Work
from sessions_app import catalog


def unpacked(work: Work, tree: TreeFolder) -> Path:
    """With the agent's keys masked."""

    def unpack(folder: Path) -> None:
        files = catalog.masked_files(work.session.agent, work.turn.agent_version)
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
            (folder / name).chmod(0o755 if content.startswith(b"#!") else 0o644)

    return tree.once(tree.bundle(work.definition.bundle), unpack)


def skill_folders(work: Work, tree: TreeFolder) -> dict[str, Path]:
    """Of the skills that have more than their text."""
    skills = [skill for skill in work.spec.skills if skill.files]
    return {skill.name: unpacked(work, tree) / skill.folder for skill in skills}

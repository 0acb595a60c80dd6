"""Reads a Claude Code project from disk, as a bundle. The project's own code is not part of it."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from omnigent.core.errors import Invalid
from omnigent.core.text import clean
from sessions_app.agents import archive
from sessions_app.agents.claude_code import AGENT_FILE
from sessions_app.agents.document import refusal
from sessions_app.agents.executors import DEFAULT
from sessions_app.agents.layout import CONFIG, YAML_SUFFIXES
from sessions_app.agents.source import MAX_FILE_BYTES, Source

MAX_IMPORT_DEPTH = 5

_PROMPT = "CLAUDE.md"
_NOT_LOADED = {
    ".claude/commands": "make each command a skill",
    ".claude/settings.json": "its hooks and permissions do not apply",
    ".claude/settings.local.json": "its hooks and permissions do not apply",
}
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_IMPORT = re.compile(r"(?<!\S)@((?:\\ |\S)+)")


def find(path: Path) -> "Project | None":
    """The project that `path` is, or has a sub-agent of. None if it is an agent of our own."""
    path = Path(os.path.abspath(path))  # noqa: PTH100 - A linked sub-agent belongs where its link is.
    if path.is_dir():
        is_project = any(_child(path, name) for name in (_PROMPT, ".claude", ".mcp.json"))
        return Project(path) if is_project and not any(map(_is_agent, path.iterdir())) else None
    for folder in path.parents:
        if re.fullmatch(AGENT_FILE, path.relative_to(folder).as_posix()):
            return Project(folder, path)
    return None


def _child(folder: Path, name: str) -> Path | None:
    """Finds a relative path in any letter case, and prefers the case that is given."""
    for part in name.split("/"):
        entries = [folder / part, *sorted(folder.iterdir())] if folder.is_dir() else []
        found = (each for each in entries if each.name.lower() == part.lower() and each.exists())
        if (entry := next(found, None)) is None:
            return None
        folder = entry
    return folder


def _is_agent(file: Path) -> bool:
    """Many projects have a `config.yaml` or other YAML files that are not agents."""
    if not (file.name.lower().endswith(YAML_SUFFIXES) and file.is_file()):
        return False
    with file.open("rb") as stream:
        content = stream.read(MAX_FILE_BYTES)
    if file.name == CONFIG:
        return b"spec_version" in content
    if b"executor" in content:
        with suppress(Invalid):
            root = Source({file.name: content}).yaml(file.name)
            return bool(root.get("name").value and root.get("executor").value)
    return False


class Project:
    def __init__(self, folder: Path, agent_file: Path | None = None) -> None:
        """With `agent_file`, that sub-agent works alone, in place of the lead."""
        self.folder, self.agent_file = folder.resolve(), agent_file
        self.warnings: list[str] = []
        self._count = self._size = 0

    def files(self, *, allow_network: bool) -> dict[str, bytes]:
        sandbox = {
            "write_paths": ["."],
            "cwd_allow_hidden": [".git", ".gitattributes", ".gitignore", ".venv"],
            "allow_network": allow_network,
        }
        config = {
            "spec_version": 1,
            "name": re.sub(r"[^\w-]|^ui$|^$", "_", self.folder.name[:128], flags=re.ASCII),
            "executor": {"config": {"harness": DEFAULT}},
            "os_env": {"sandbox": sandbox},
        }
        files = dict(self._walk(".claude/skills")) | dict(self._walk(".mcp.json"))
        if self.agent_file:
            name = config["claude_agent"] = clean(f".claude/agents/{self.agent_file.name}")
            files[name] = self.agent_file.read_bytes()
        else:
            files |= dict(self._walk(".claude/agents"))
            files[_PROMPT] = "\n\n".join(self._instructions()).encode()
        for name, advice in _NOT_LOADED.items():
            if _child(self.folder, name):
                self.warnings.append(f"{name} is not loaded: {advice}")
        return files | {CONFIG: json.dumps(config, indent=2).encode()}

    def _walk(self, name: str) -> Iterator[tuple[str, bytes]]:
        if path := _child(self.folder, name):
            yield from self._read(path, name, ())

    def _read(self, path: Path, name: str, above: tuple[Path, ...]) -> Iterator[tuple[str, bytes]]:
        """Follows links that stay in the project, because skills are often installed as links."""
        real = Path(os.path.realpath(path))
        if not self._may_read(real) or real in above or not (real.is_dir() or real.is_file()):
            self.warnings.append(f"{name} is left out: it leads to no file that may be read")
            return
        self._count += 1
        self._size += real.stat().st_size
        archive.check_totals(self._count, self._size)
        if real.is_file():
            yield clean(name), real.read_bytes()
            return
        for each in sorted(real.iterdir()):
            if not archive.is_ignored(each.name):
                yield from self._read(each, f"{name}/{each.name}", (*above, real))

    def _may_read(self, real: Path) -> bool:
        """A cloned project must not send the user's other files, or its `.env`, to a model."""
        return real.is_relative_to(self.folder) and not any(
            map(archive.is_ignored, real.relative_to(self.folder).parts)
        )

    def _instructions(self) -> Iterator[str]:
        seen: set[Path] = set()
        for top in (_PROMPT, f".claude/{_PROMPT}", ".claude/rules", "CLAUDE.local.md"):
            for name, _ in self._walk(top):
                if name.lower().endswith(".md") and (path := _child(self.folder, name)):
                    yield from self._with_imports(path, seen, 0)

    def _with_imports(self, path: Path, seen: set[Path], depth: int) -> Iterator[str]:
        """Yields a file's text, and then that of each file that it names as `@path`."""
        if (real := path.resolve()) in seen:
            return
        name = clean(os.path.relpath(path, self.folder))
        if real.stat().st_size > MAX_FILE_BYTES:
            raise refusal(name, f"is larger than {MAX_FILE_BYTES >> 20} MiB")
        text = Source({name: real.read_bytes()}).normalized_text(name).strip()
        yield f"Contents of {name}:\n\n{text}" if seen else text
        seen.add(real)
        for written in _IMPORT.findall(_CODE.sub("", text)):
            relative = written.replace("\\ ", " ").partition("#")[0].rstrip(".,;:)")
            target = Path(os.path.realpath(path.parent / os.path.expanduser(relative)))  # noqa: PTH111
            if not os.path.isfile(target):  # noqa: PTH113 - Path.is_file raises for a long name.
                continue  # It is someone's handle, or a package's name.
            if self._may_read(target) and depth < MAX_IMPORT_DEPTH:
                yield from self._with_imports(target, seen, depth + 1)
            elif target not in seen:
                cause = "nested too deeply" if self._may_read(target) else "not a project file"
                self.warnings.append(f"{name}: @{relative} is not imported: it is {cause}")

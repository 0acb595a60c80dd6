"""What a tree's folder held when the tree first used it. It is recorded outside every sandbox."""

import json
import os
import re
import tempfile
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache
from pathlib import Path, PurePosixPath

from files.git import scanning
from files.git.store import FILE, Files, GitMissing, Store, Version
from files.text import decode
from files.workspace import disk, process, sandbox
from files.workspace.access import Workspace
from omnigent.core.abort import Abort
from omnigent.core.errors import Refusal, TooLarge

MAX_INSTRUCTION_BYTES = 64 * 2**10
INSTRUCTION_FILES = ("agents.md", "claude.md")
EXPORT_SECONDS = 120

_EXPORT = """
git() { command git -c safe.directory='*' "$@"; }
git rev-parse --verify HEAD &&
git rev-list --objects -1 HEAD | git pack-objects -q --stdout > "$1/pack"
"""


@dataclass(frozen=True)
class Start:
    """A workspace that starts empty has the defaults."""

    files: str | None = None  # The id of a tree.
    commit: str | None = None  # The repository's, whose objects are in `origin_store`.
    branch: str = "main"
    at: float = 0
    tracked: list[str] = field(default_factory=list)  # The commit's dot-files and dot-folders.
    untracked: list[str] = field(default_factory=list)  # What else those folders held.
    git_folder: str | None = None  # Of the main checkout, if the folder is a linked worktree.
    instructions: dict[str, str] = field(default_factory=dict)  # By the file's real path.
    problem: str | None = None  # Why the files could not be recorded.

    def save(self, history: Path) -> None:
        (history / "start.json").write_text(json.dumps(asdict(self)))


def load(history: Path) -> Start:
    try:
        return _load(history / "start.json")
    except FileNotFoundError:
        return Start()


@lru_cache(maxsize=256)
def _load(path: Path) -> Start:
    return Start(**json.loads(path.read_bytes()))


def instructions(view: Workspace) -> dict[str, str]:
    """The instruction files that `view` may read, as they were at the start."""
    found = load(view.history).instructions
    return {path: text for path, text in found.items() if (view.source or view).shows(path)}


def origin_store(history: Path) -> Store:
    """Holds the starting commit and nothing newer, so a sandbox may read it."""
    return Store(history / "origin.git")


def snapshot_store(history: Path) -> Store:
    return Store(history / "snapshots.git").create(origin_store(history).create())


def describe(workspace: Workspace, commit: str | None, committed: Files) -> Start:
    """The part of the record that needs no scan."""
    tracked = {
        "/".join(parts[: index + 1])
        for parts in (path.split("/") for path in committed if "/." in f"/{path}")
        for index, part in enumerate(parts)
        if part.startswith(".")
    }
    return Start(
        commit=commit,
        at=time.time(),
        tracked=sorted(tracked),
        untracked=_untracked(workspace, tracked, committed),
        instructions=_read_instructions(workspace),
    )


def record_folder(workspace: Workspace, history: Path) -> None:
    """Record an admin's folder, of which `workspace` shows everything."""
    git_folder, commit = _main_git_folder(workspace), None
    with suppress(Refusal):  # Without git or a sandbox it counts as a plain folder.
        commit = _import_head(workspace, git_folder, origin_store(history).create())
    store = snapshot_store(history)
    committed = store.files(commit)
    start = replace(describe(workspace, commit, committed), git_folder=git_folder)
    try:
        files = scanning.scan(workspace, store, committed, history / "main.scan")
        files = _from_baseline(workspace, store, files)
        start = replace(start, files=store.tree(files))
    except GitMissing:
        start = replace(start, problem="Git was not installed when this session began.")
    except TooLarge as refusal:
        start = replace(start, problem=refusal.message)
    start.save(history)


def _import_head(workspace: Workspace, git_folder: str | None, origin: Store) -> str | None:
    """Copy the folder's latest commit. Git runs sandboxed, since an agent can configure it."""
    if not os.path.lexists(workspace.root / ".git"):
        return None
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve()
        command = sandbox.command(
            workspace,
            ["/bin/sh", "-c", _EXPORT, "sh", str(scratch)],
            readable=[Path(git_folder)] if git_folder else [],
            writable=[scratch],
        )
        done = process.run(command, EXPORT_SECONDS, Abort())
        if done.exit_code != 0 or not re.fullmatch("[0-9a-f]{40}", commit := done.stdout.strip()):
            return None
        with disk.opened(scratch / "pack", "pack") as pack:
            origin.run("index-pack", "--stdin", stdin=pack)
    (origin.path / "shallow").write_text(f"{commit}\n")
    origin.files(commit)  # Raises if the pack lacks it.
    return commit


def _main_git_folder(workspace: Workspace) -> str | None:
    """An agent could have written the `.git` file, so the folder that it names must point back."""
    root = workspace.root
    with suppress(Refusal, OSError, ValueError):
        named = os.fsdecode(disk.read(workspace, ".git", 4096)).removeprefix("gitdir:").strip()
        own = (root / named).resolve()
        main = own.parent.parent
        points_back = (own / (own / "gitdir").read_text().strip()).resolve() == root / ".git"
        is_outside = not own.is_relative_to(root) and (main / "HEAD").is_file()
        if own.parent.name == "worktrees" and points_back and is_outside:
            return str(main)
    return None


def _untracked(workspace: Workspace, tracked: set[str], committed: Files) -> list[str]:
    below = [path for path in committed if "/." in f"/{path}"]
    known = {*below, *(str(above) for path in below for above in PurePosixPath(path).parents)}
    found = set()

    def skip(entry: disk.Entry) -> bool:
        if entry.path not in known:
            found.add(entry.path)
        return entry.path not in known

    for top in tracked - committed.keys():
        list(disk.walk(workspace, skip, top))
    return sorted(found)


def _read_instructions(workspace: Workspace) -> dict[str, str]:
    found = {}
    names = [each.name for each in disk.entries(workspace)]
    for name in sorted((n for n in names if n.lower() in INSTRUCTION_FILES), key=str.lower):
        with suppress(Refusal), disk.reading(workspace, name) as file:
            text = decode(file.read(MAX_INSTRUCTION_BYTES)).text
            rest = f"\n[The rest of {name} is left out. Read the file.]" if file.read(1) else ""
            path = str(workspace.resolve(name).relative_to(workspace.root))
            found[path] = text.replace("\r\n", "\n").strip() + rest
    return found


def _from_baseline(workspace: Workspace, store: Store, now: Files) -> Files:
    """The first release kept the folder's start as an index and the files' bytes, with no modes."""
    baseline = workspace.tree.baseline(workspace.root)
    index = json.loads((baseline / "index").read_bytes()) if baseline.exists() else {}
    if "files" not in index:
        return now
    files = {path: v for path, v in now.items() if v.mode[:3] != "100" and not v.is_too_large}
    stored, contents = (baseline / "bytes").read_bytes(), []
    for path, (size, modified_ns, offset) in index["files"].items():
        mode = now[path].mode if path in now and now[path].mode[:3] == "100" else FILE
        if offset is not None:
            contents.append(stored[offset : offset + size])
            files[path] = Version(mode, scanning.blob_id(contents[-1]))
        else:
            files[path] = scanning.placeholder(size, modified_ns)
            with suppress(Refusal, KeyError):
                if disk.entry(workspace, path).modified_ns == modified_ns:
                    files[path] = now[path]
    store.add_each(contents)
    return files

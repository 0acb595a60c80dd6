"""A bare repository that belongs to the server, and the git commands that run on it."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO, NamedTuple

from files.workspace.process import inherited
from omnigent.core.errors import Unavailable

FILE, EXECUTABLE, LINK, SUBMODULE = "100644", "100755", "120000", "160000"
NOT_KEPT = "0" * 12  # Starts the id of a file that was too large to store.
AUTHOR = "Omnigent <agents@omnigent.invalid>"
NO_GIT = "This needs git 2.38 or later on the server. Install it with `apt install git`."

_CONFIG = """\
[core]
bare = true
hooksPath = /dev/null
protectNTFS = false
[gc]
auto = 0
[maintenance]
auto = false
[merge]
directoryRenames = false
"""
# These outrank a repository's `.gitattributes`, so bytes are stored and written as they are.
_ATTRIBUTES = "* -text -filter -ident !eol !working-tree-encoding !diff !merge\n"


class GitMissing(Unavailable):
    code = "git_missing"


class Version(NamedTuple):
    """What one path holds."""

    mode: str
    id: str

    @property
    def is_stored(self) -> bool:
        return self.mode != SUBMODULE

    @property
    def is_too_large(self) -> bool:
        return self.id.startswith(NOT_KEPT)


Files = dict[str, Version]  # By path.


def program() -> str:
    if found := shutil.which("git"):
        return found
    raise GitMissing(NO_GIT)


def differing(before: Files, after: Files) -> list[str]:
    return sorted({path for path, _ in before.items() ^ after.items()})


def with_changes(files: Files, source: Files, paths: Iterable[str]) -> Files:
    """Return `files`, with `paths` as they are in `source`."""
    paths = set(paths)
    kept = {path: version for path, version in files.items() if path not in paths}
    return kept | {path: source[path] for path in paths if path in source}


@dataclass(frozen=True)
class Store:
    path: Path

    def create(self, borrows_from: "Store | None" = None) -> "Store":
        """Does nothing if it exists. It can read the objects of `borrows_from`."""
        if not (self.path / "HEAD").exists():
            for name in ("objects/info", "objects/pack", "refs", "info"):
                (self.path / name).mkdir(parents=True, exist_ok=True)
            (self.path / "config").write_text(_CONFIG)
            (self.path / "info/attributes").write_text(_ATTRIBUTES)
            if borrows_from:
                borrows_from.lend_to(self.path)
            (self.path / "HEAD").write_text("ref: refs/heads/main\n")
        return self

    def lend_to(self, git_folder: Path) -> None:
        """The path is relative, so that it survives a restore into another data folder."""
        relative = os.path.relpath(self.path / "objects", git_folder / "objects")
        (git_folder / "objects/info/alternates").write_text(f"{relative}\n")
        if (self.path / "shallow").exists():
            shutil.copy(self.path / "shallow", git_folder)

    @property
    def environment(self) -> dict[str, str]:
        """Git reads no configuration but this repository's, and never asks for a password."""
        return inherited(["PATH", "TMPDIR"]) | {
            "GIT_DIR": str(self.path),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_ATTR_NOSYSTEM": "1",
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_NO_LAZY_FETCH": "1",
            "LC_ALL": "C",
        }

    def run(
        self,
        *arguments: str,
        stdin: bytes | IO[bytes] = b"",
        stdout: IO[bytes] | None = None,
        env: Mapping[str, str] | None = None,
        ok: Sequence[int] = (0,),
    ) -> bytes:
        done = subprocess.run(
            [program(), *arguments],
            input=stdin if isinstance(stdin, bytes) else None,
            stdin=None if isinstance(stdin, bytes) else stdin,
            stdout=stdout or subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**self.environment, **(env or {})},
            cwd="/",
            check=False,
        )
        if done.returncode not in ok:
            cause = done.stderr.decode(errors="replace").strip()[:500]
            advice = f" {NO_GIT}" if "usage: git" in cause else ""
            raise Unavailable(f"git {arguments[0]} failed: {cause}{advice}", code="git_failed")
        return done.stdout or b""

    def files(self, commit_or_tree: str | None) -> Files:
        return dict(_listing(self, commit_or_tree)) if commit_or_tree else {}

    def read(self, version: Version) -> bytes:
        return self.run("cat-file", "blob", version.id)

    def size(self, version: Version) -> int:
        return int(self.run("cat-file", "-s", version.id))

    def read_each(self, versions: Iterable[Version]) -> Iterator[bytes]:
        with tempfile.TemporaryFile() as spool:
            self.run("cat-file", "--batch", stdin=lines(v.id for v in versions), stdout=spool)
            spool.seek(0)
            while header := spool.readline():
                yield spool.read(int(header.split()[2]) + 1)[:-1]

    def add(self, content: bytes, kind: str = "blob") -> str:
        return self.run("hash-object", "-t", kind, "-w", "--stdin", stdin=content).decode().strip()

    def add_each(self, contents: Iterable[bytes]) -> None:
        with tempfile.TemporaryFile() as spool:
            spool.writelines(b"blob\ndata %d\n%b\n" % (len(each), each) for each in contents)
            if spool.tell():
                spool.seek(0)
                self.run("fast-import", "--quiet", "--depth=0", stdin=spool)

    def fill_index(self, index: Path, files: Files) -> None:
        rows = (f"{mode} {id_}\t{path}" for path, (mode, id_) in sorted(files.items()))
        env = {"GIT_INDEX_FILE": str(index)}
        self.run("update-index", "-z", "--index-info", stdin=lines(rows, b"\0"), env=env)

    def tree(self, files: Files) -> str:
        with tempfile.TemporaryDirectory() as folder:
            self.fill_index(index := Path(folder, "index"), files)
            env = {"GIT_INDEX_FILE": str(index)}
            return self.run("write-tree", "--missing-ok", env=env).decode().strip()

    def commit(
        self, tree: str, parent: str | None, message: str, at: float = 0, author: str = AUTHOR
    ) -> str:
        """The same arguments always give the same commit."""
        head = [f"tree {tree}", *([f"parent {parent}"] if parent else [])]
        head += [f"{role} {author} {int(at)} +0000" for role in ("author", "committer")]
        return self.add("\n".join([*head, "", message.strip(), ""]).encode(), "commit")

    def merge(self, base: Files, ours: Files, theirs: Files) -> tuple[Files, list[str]]:
        """Return the merged files, and the paths that conflict."""
        paths = {*differing(base, ours), *differing(base, theirs)}
        first, *trees = (self.tree(with_changes({}, side, paths)) for side in (base, ours, theirs))
        start = self.commit(first, None, "base")
        sides = (self.commit(tree, start, "side") for tree in trees)
        options = ("--write-tree", "--name-only", "--no-messages", "-z")
        output = self.run("merge-tree", *options, *sides, ok=(0, 1))
        tree, *conflicts = os.fsdecode(output).rstrip("\0").split("\0")
        return with_changes(ours, {}, paths) | self.files(tree), sorted(set(conflicts))

    @contextmanager
    def pack(self, ids: Iterable[str], *options: str) -> Iterator[list[Path]]:
        """Yield the files of a pack of these objects, in the order in which to install them."""
        with tempfile.TemporaryDirectory(dir=self.path) as folder:
            self.run("pack-objects", "-q", *options, f"{folder}/pack", stdin=lines(ids))
            yield [*Path(folder).glob("*.pack"), *Path(folder).glob("*.idx")]

    def copy_objects(self, git_folder: Path, ids: Iterable[str], *options: str) -> None:
        """Into a repository that no agent can reach."""
        with self.pack(ids, *options) as parts:
            for part in parts:
                part.rename(git_folder / "objects/pack" / part.name)


def revisions(tips: Iterable[str], known: str | None) -> list[str]:
    """For `pack` with `--revs`: what a repository needs for `tips`, if it has `known`."""
    return [*tips, *([f"^{known}"] if known else [])]


def lines(texts: Iterable[str], end: bytes = b"\n") -> bytes:
    return b"".join(os.fsencode(text) + end for text in texts)


@lru_cache(maxsize=16)
def _listing(store: Store, tree: str) -> Files:
    rows = os.fsdecode(store.run("ls-tree", "-r", "-z", tree)).split("\0")[:-1]
    parts = (row.partition("\t") for row in rows)
    return {path: Version(about[:6], about[-40:]) for about, _, path in parts}

"""File operations that stay within a workspace's rules, whatever its programs do meanwhile.

A path is resolved and checked, then opened one name at a time with links refused. A link that is
swapped in between the two makes the operation fail; it cannot redirect it.
"""

import errno
import os
import secrets
import shutil
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO

from files.workspace.access import Access, Workspace
from omnigent.core.errors import Conflict, Invalid, NotFound, Refusal, TooLarge, Unavailable

MAX_FILE_BYTES = 50 * 2**20
MAX_ENTRIES = 200_000
MAX_DEPTH = 100
GENERATED = {".git", ".venv", "node_modules", "__pycache__"}

_PASS_THROUGH = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
_REFUSALS: dict[int | None, type[Refusal]] = {
    errno.ENOENT: NotFound,
    errno.ENOTEMPTY: Conflict,
    errno.ENOSPC: Unavailable,
}


@dataclass(frozen=True, slots=True)
class Entry:
    path: str  # From the workspace's root.
    mode: int
    size: int
    modified_ns: int

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)


def entry(workspace: Workspace, path: str) -> Entry:
    with _explained(path):
        real = workspace.resolve(path)
        with _folder(real.parent) as parent:
            found = os.lstat(real.name, dir_fd=parent)
    relative = os.path.relpath(real, workspace.root)
    return Entry(relative, found.st_mode, found.st_size, found.st_mtime_ns)


def entries(workspace: Workspace, path: str = ".") -> list[Entry]:
    """What a folder holds, by name. Links are listed and not followed."""
    listed = []
    with _explained(path):
        real = workspace.resolve(path)
        prefix = "" if real == workspace.root else f"{os.path.relpath(real, workspace.root)}/"
        with _folder(real, readable=True) as folder, os.scandir(folder) as children:
            for child in children:
                if workspace.rule(real / child.name) is not Access.HIDDEN:
                    with suppress(FileNotFoundError):
                        found = child.stat(follow_symlinks=False)
                        facts = found.st_mode, found.st_size, found.st_mtime_ns
                        listed.append(Entry(prefix + child.name, *facts))
    return sorted(listed, key=lambda each: each.path)


def walk(workspace: Workspace, skip: Callable[[Entry], bool], top: str = "") -> Iterator[Entry]:
    """Every entry under `top`, a path from the root; each folder before what it holds."""
    folders, count = [top], 0
    while folders:
        try:
            listed = entries(workspace, str(workspace.root / folders.pop()))
        except Refusal:  # Gone or unreadable by now.
            continue
        for each in listed:
            if skip(each):
                continue
            if (count := count + 1) > MAX_ENTRIES:
                raise TooLarge(f"The workspace has more than {MAX_ENTRIES:,} files and folders")
            yield each
            if each.is_folder and each.path.count("/") < MAX_DEPTH:
                folders.append(each.path)


def search(
    workspace: Workspace, text: str, include: Sequence[str] = (), exclude: Sequence[str] = ()
) -> Iterator[Entry]:
    """Entries whose path contains `text`, in any letter case, narrowed by globs."""

    def matches(each: Entry, globs: Sequence[str]) -> bool:
        names = each.name, each.path, f"/{each.path}"
        return any(fnmatchcase(name, glob) for glob in globs for name in names)

    for each in walk(workspace, lambda each: each.name in GENERATED or matches(each, exclude)):
        if text.casefold() in each.path.casefold() and (not include or matches(each, include)):
            yield each


@contextmanager
def reading(workspace: Workspace, path: str) -> Iterator[IO[bytes]]:
    with _explained(path):
        real = workspace.resolve(path)
        with _folder(real.parent) as parent:  # O_NONBLOCK: opening a named pipe would wait.
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            descriptor = os.open(real.name, flags, dir_fd=parent)
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise Invalid(f"{path} is not a regular file")
    with os.fdopen(descriptor, "rb") as file:
        yield file


def read(workspace: Workspace, path: str, limit: int = MAX_FILE_BYTES) -> bytes:
    with reading(workspace, path) as file:
        if (size := os.fstat(file.fileno()).st_size) > limit:
            raise TooLarge(f"{path} has {size:,} bytes, and the limit is {limit:,}")
        return file.read(size)


def write(workspace: Workspace, path: str, content: bytes) -> bool:
    """Replace or create a file, whole or not at all, with its folders. Says whether it is new."""
    with workspace.tree.locked("write"):
        return _replace(workspace, path, content)


def edit(workspace: Workspace, path: str, edits: Sequence[tuple[str, str]]) -> int:
    """Replace each old text, which must occur exactly once, or change nothing. Gives the size."""
    with workspace.tree.locked("write"):
        content = read(workspace, path)
        for number, texts in enumerate(edits, 1):
            old, new = (text.encode() for text in texts)
            if content.count(b"\r\n") * 2 > content.count(b"\n"):  # Models write bare line feeds.
                new = _crlf(new)
                old = _crlf(old) if _crlf(old) in content else old
            if not old:
                raise Invalid(f"{path}: the old text of edit {number} is empty")
            if (count := content.count(old)) != 1:
                found = f"matches {count} times" if count else "was not found"
                raise Invalid(f"{path}: the old text of edit {number} {found}; it must match once")
            content = content.replace(old, new)
        _replace(workspace, path, content)
    return len(content)


def delete(workspace: Workspace, path: str, *, recursive: bool = False) -> bool:
    """Remove a file, a link or a folder. Says whether it was a folder."""
    with _explained(path):
        real = workspace.resolve(path, Access.WRITE, follow=False)
        if any(ruled.is_relative_to(real) for ruled in workspace.rules):
            raise Invalid(f"{path} is, or holds, a path that the workspace is made of")
        with _folder(real.parent) as parent:
            is_folder = stat.S_ISDIR(os.lstat(real.name, dir_fd=parent).st_mode)
            remove = shutil.rmtree if recursive else os.rmdir
            (remove if is_folder else os.unlink)(real.name, dir_fd=parent)
    return is_folder


def copy(workspace: Workspace, target: Path) -> None:
    """Copy what is visible into an empty folder that no program can reach yet."""
    for each in walk(workspace, lambda each: False):
        source, copied = workspace.root / each.path, target / each.path
        with _explained(each.path), suppress(NotFound):
            if each.is_folder:
                copied.mkdir()
            elif stat.S_ISLNK(each.mode):
                with _folder(source.parent) as parent:
                    copied.symlink_to(os.readlink(each.name, dir_fd=parent))
            elif each.is_file:
                with reading(workspace, str(source)) as file, copied.open("xb") as out:
                    shutil.copyfileobj(file, out)
                copied.chmod(each.mode & 0o777)
                os.utime(copied, ns=(each.modified_ns, each.modified_ns))


def make_folder(path: Path) -> None:
    with _explained(str(path)), _folder(path, create=True):
        pass


def _crlf(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")


def _replace(workspace: Workspace, path: str, content: bytes) -> bool:
    with _explained(path):
        real = workspace.resolve(path, Access.WRITE)
        with _folder(real.parent, create=True) as parent:
            try:
                mode = os.lstat(real.name, dir_fd=parent).st_mode
            except FileNotFoundError:
                mode = None
            if mode is not None and not stat.S_ISREG(mode):
                raise Invalid(f"{path} is not a regular file")
            draft = f".{secrets.token_hex(8)}.draft"
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            try:
                with os.fdopen(os.open(draft, flags, 0o666, dir_fd=parent), "wb") as file:
                    if mode is not None:
                        os.fchmod(file.fileno(), mode & 0o777)
                    file.write(content)
                os.replace(draft, real.name, src_dir_fd=parent, dst_dir_fd=parent)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(draft, dir_fd=parent)
    return mode is None


@contextmanager
def _folder(path: Path, *, create: bool = False, readable: bool = False) -> Iterator[int]:
    descriptor = os.open("/", _PASS_THROUGH)
    try:
        for name in (*path.parts[1:], "."):
            if create:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=descriptor)
            flags = os.O_RDONLY if readable and name == "." else _PASS_THROUGH
            above, descriptor = descriptor, os.open(name, flags, dir_fd=descriptor)
            os.close(above)
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _REFUSALS.get(error.errno, Invalid)(f"{path}: {error.strerror or error}") from error
    except RecursionError as error:
        raise Invalid(f"{path}: too many levels of links or folders") from error

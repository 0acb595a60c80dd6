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

from files.text import decode
from files.workspace.access import Access, Workspace
from omnigent.core.errors import Conflict, Invalid, NotFound, Refusal, TooLarge, Unavailable

MAX_FILE_BYTES = 50 * 2**20
MAX_ENTRIES = 200_000
MAX_DEPTH = 100
GENERATED = {".git", ".venv", "node_modules", "__pycache__"}

_TRAVERSE_FLAGS = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
_ERRORS_BY_ERRNO: dict[int | None, type[Refusal]] = {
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
    changed_ns: int = 0

    @classmethod
    def of(cls, path: str, found: os.stat_result) -> "Entry":
        return cls(path, found.st_mode, found.st_size, found.st_mtime_ns, found.st_ctime_ns)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)


def entry(workspace: Workspace, path: str, *, follow: bool = True) -> Entry:
    with _translate_errors(path):
        real = workspace.resolve(path, follow=follow)
        with _open_folder(real.parent) as parent:
            found = os.lstat(real.name, dir_fd=parent)
    return Entry.of(os.path.relpath(real, workspace.root), found)


def entries(workspace: Workspace, path: str = ".") -> list[Entry]:
    """List a folder, sorted by name. Symlinks are listed and not followed."""
    listed = []
    with _translate_errors(path):
        real = workspace.resolve(path)
        prefix = "" if real == workspace.root else f"{os.path.relpath(real, workspace.root)}/"
        has_rules = real in workspace.dot_folders or any(p.parent == real for p in workspace.rules)
        with _open_folder(real, readable=True) as folder, os.scandir(folder) as children:
            for child in children:
                if not has_rules or workspace.rule(real / child.name) is not Access.HIDDEN:
                    with suppress(FileNotFoundError):
                        found = child.stat(follow_symlinks=False)
                        listed.append(Entry.of(prefix + child.name, found))
    return sorted(listed, key=lambda each: each.path)


def walk(
    workspace: Workspace,
    skip: Callable[[Entry], bool],
    top: str = "",
    on_unreadable: Callable[[str], object] = lambda folder: None,
) -> Iterator[Entry]:
    """Yield every entry under `top` (relative to the root), each folder before its contents."""
    folders, count = [top], 0
    while folders:
        folder = folders.pop()
        try:
            listed = entries(workspace, str(workspace.root / folder))
        except NotFound:
            continue
        except Refusal:
            on_unreadable(folder)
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
    with _translate_errors(path):
        real = workspace.resolve(path)
    with opened(real, path) as file:
        yield file


@contextmanager
def opened(real: Path, path: str) -> Iterator[IO[bytes]]:
    """Open a file with no check of access, and follow no link. Errors call it `path`."""
    with _translate_errors(path):
        with _open_folder(real.parent) as parent:  # O_NONBLOCK: opening a named pipe would wait.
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
    """Write a file atomically, creating its parent folders. Returns whether the file is new."""
    with workspace.tree.locked("write"):
        return _replace(workspace, path, content)


def edit(workspace: Workspace, path: str, edits: Sequence[tuple[str, str]]) -> int:
    """Apply all edits or none. Each old text must occur exactly once. Returns the new size."""
    with workspace.tree.locked("write"):
        content = read(workspace, path)
        _require_same_encoding(path, content, "".join(map("".join, edits)))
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


def _require_same_encoding(path: str, content: bytes, edited: str) -> None:
    """Edits are written as UTF-8. Only ASCII is the same in that and in Windows-1252."""
    encoding = decode(content).encoding
    if encoding != "utf-8" and (encoding.startswith("utf") or not edited.isascii()):
        raise Invalid(
            f"{path} is not UTF-8 (it looks like {encoding}), so this edit would mix two "
            "encodings. Convert the file first, for example with iconv, or write all of it again"
        )


def delete(workspace: Workspace, path: str, *, recursive: bool = False) -> bool:
    """Remove a file, a link or a folder. Returns whether it was a folder."""
    with _translate_errors(path):
        real = workspace.resolve(path, Access.WRITE, follow=False)
        if any(ruled.is_relative_to(real) for ruled in workspace.rules):
            raise Invalid(f"{path} cannot be deleted: the sandbox's configuration depends on it")
        with _open_folder(real.parent) as parent:
            is_folder = stat.S_ISDIR(os.lstat(real.name, dir_fd=parent).st_mode)
            remove = shutil.rmtree if recursive else os.rmdir
            (remove if is_folder else os.unlink)(real.name, dir_fd=parent)
    return is_folder


def copy(workspace: Workspace, target: Path) -> None:
    """Copy what is visible into an empty folder that no program can reach yet."""
    for each in walk(workspace, lambda each: False):
        source, copied = workspace.root / each.path, target / each.path
        with _translate_errors(each.path), suppress(NotFound):
            if each.is_folder:
                copied.mkdir()
            elif stat.S_ISLNK(each.mode):
                copied.symlink_to(os.fsdecode(link_target(source)))
            elif each.is_file:
                with reading(workspace, str(source)) as file, copied.open("xb") as out:
                    shutil.copyfileobj(file, out)
                copied.chmod(each.mode & 0o777)
                os.utime(copied, ns=(each.modified_ns, each.modified_ns))


def link_target(real: Path) -> bytes:
    with _translate_errors(real.name), _open_folder(real.parent) as parent:
        return os.readlink(os.fsencode(real.name), dir_fd=parent)


def place(real: Path, content: bytes, mode: int = stat.S_IFREG, *, replace: bool = True) -> None:
    """Write a file or a link atomically, with no check of access, and follow no link."""
    with _translate_errors(real.name), _open_folder(real.parent, create=True) as parent:
        permissions = None
        with suppress(FileNotFoundError):
            found = os.lstat(real.name, dir_fd=parent).st_mode
            if stat.S_ISDIR(found):
                os.rmdir(real.name, dir_fd=parent)
            elif not replace:
                raise Conflict(f"{real.name} exists already")
            elif stat.S_ISREG(found):  # Who may read it stays as it is.
                permissions = found & 0o666 | ((found & 0o444) >> 2 if mode & 0o100 else 0)
        _write_in(parent, real.name, content, mode, permissions)


def unlink(root: Path, relative: str) -> None:
    """Remove a file or a link with no check of access, and the folders that this leaves empty."""
    real = root / relative
    with suppress(NotFound), _translate_errors(relative), _open_folder(real.parent) as parent:
        os.unlink(real.name, dir_fd=parent)
    with suppress(OSError):
        while (real := real.parent) != root:
            with _open_folder(real.parent) as parent:
                os.rmdir(real.name, dir_fd=parent)


def make_folder(path: Path) -> None:
    with _translate_errors(str(path)), _open_folder(path, create=True):
        pass


def _crlf(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")


def _replace(workspace: Workspace, path: str, content: bytes) -> bool:
    with _translate_errors(path):
        real = workspace.resolve(path, Access.WRITE)
        with _open_folder(real.parent, create=True) as parent:
            try:
                mode = os.lstat(real.name, dir_fd=parent).st_mode
            except FileNotFoundError:
                mode = None
            if mode is not None and not stat.S_ISREG(mode):
                raise Invalid(f"{path} is not a regular file")
            _write_in(parent, real.name, content, stat.S_IFREG, mode and mode & 0o777)
    return mode is None


def _write_in(folder: int, name: str, content: bytes, mode: int, permissions: int | None) -> None:
    draft = f".{secrets.token_hex(8)}.draft"
    try:
        if stat.S_ISLNK(mode):
            os.symlink(content, draft, dir_fd=folder)
        else:
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            default = 0o777 if mode & 0o100 else 0o666
            with os.fdopen(os.open(draft, flags, default, dir_fd=folder), "wb") as file:
                if permissions is not None:
                    os.fchmod(file.fileno(), permissions)
                file.write(content)
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=folder)


@contextmanager
def _open_folder(path: Path, *, create: bool = False, readable: bool = False) -> Iterator[int]:
    descriptor = os.open("/", _TRAVERSE_FLAGS)
    try:
        for name in (*path.parts[1:], "."):
            if create:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=descriptor)
            flags = os.O_RDONLY if readable and name == "." else _TRAVERSE_FLAGS
            above, descriptor = descriptor, os.open(name, flags, dir_fd=descriptor)
            os.close(above)
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _translate_errors(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _ERRORS_BY_ERRNO.get(error.errno, Invalid)(
            f"{path}: {error.strerror or error}"
        ) from error
    except RecursionError as error:
        raise Invalid(f"{path}: too many levels of links or folders") from error

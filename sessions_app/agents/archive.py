"""Packs and unpacks an agent's files, and reads them from disk."""

import bz2
import gzip
import io
import lzma
import os
import tarfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from omnigent.core.errors import Invalid
from omnigent.core.text import clean
from sessions_app.agents.document import refusal
from sessions_app.agents.layout import CONFIG, YAML_SUFFIXES, named_file
from sessions_app.agents.source import Source

MAX_ENTRIES = 10_000
MAX_UNPACKED_BYTES = 100 * 2**20
MAX_PATH_BYTES = 1024

_MAX_HEADER_BYTES = 16 * 1024
_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_ARCHIVE_ERRORS = (
    *(tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, OSError),
    *(ValueError, IndexError, OverflowError, RecursionError),  # From malformed extended headers.
)
_IGNORED_NAMES = (".DS_Store", "__MACOSX", ".git", ".venv", "__pycache__", "node_modules", ".env")


class _Entry(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        # tarfile's hook for subclasses. It would read an extended header of any size into memory.
        if self.size < 0 or (not self.isreg() and self.size > _MAX_HEADER_BYTES):
            raise tarfile.ReadError
        return super()._proc_member(archive)  # type: ignore[misc]


def unpack(data: bytes) -> dict[str, bytes]:
    """Returns a tar archive's regular files by path. Raises `Invalid` for an unsafe archive."""
    if data.startswith(b"PK\x03\x04"):
        raise Invalid("the bundle is a zip file; pack it with: tar -czf agent.tar.gz -C FOLDER .")
    try:
        with _open(data) as stream:
            # Check the size first, so that a decompression bomb is never held in memory.
            while stream.read(2**20):
                check_totals(0, stream.tell())
            stream.seek(0)
            with tarfile.open(fileobj=stream, mode="r:", tarinfo=_Entry, encoding="utf-8") as tar:
                return dict(_members(tar))
    except _ARCHIVE_ERRORS:
        raise Invalid("the bundle is not a tar or tar.gz archive, or it is damaged") from None


def pack(files: dict[str, bytes]) -> bytes:
    """Returns a tar.gz whose bytes depend only on the files' paths and contents."""
    packed = io.BytesIO()
    with (
        gzip.GzipFile(fileobj=packed, mode="wb", mtime=0, compresslevel=6) as stream,
        tarfile.open(fileobj=stream, mode="w", encoding="utf-8") as tar,
    ):
        for path, content in sorted(files.items()):
            entry = tarfile.TarInfo(path)
            entry.size = len(content)
            entry.mode = 0o755 if content.startswith(b"#!") else 0o644
            tar.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def read_path(path: Path) -> dict[str, bytes]:
    """Reads the agent at `path`: a YAML file, a bundle's folder or an archive.

    Symbolic links that lead out of the agent's folder are refused.
    """
    try:
        if path.is_dir():
            return _read_files(path, _walk(path))
        content = _read_files(path.resolve().parent, [path.resolve()]).popitem()[1]

        def read_siblings(names: set[str]) -> dict[str, bytes]:
            named = (path.parent / name for name in names)
            return _read_files(path.parent, filter(os.path.isfile, named))

        return files_for(path.name, content, lambda: read_path(path.parent), read_siblings)
    except OSError as error:
        raise refusal(str(error.filename or path), f"cannot be read: {error.strerror}") from None


def files_for(
    name: str,
    content: bytes,
    read_folder: Callable[[], dict[str, bytes]],
    read_siblings: Callable[[set[str]], dict[str, bytes]],
) -> dict[str, bytes]:
    """Returns all of an agent's files, given its YAML file or its archive.

    `read_folder` reads the whole folder that holds the file. `read_siblings` reads the named paths
    in that folder, and skips those that do not exist.
    """
    if not name.lower().endswith(YAML_SUFFIXES):
        try:
            return unpack(content)
        except Invalid as error:
            cause = f"is not named .yaml or .yml, so it is read as an archive: {error.message}"
            raise refusal(clean(name), cause) from None
    root = Source({name: content}).yaml(name)
    if name == CONFIG and root.get("spec_version").value is not None:
        return read_folder()
    texts = (node.text for keys, node in root.walk() if keys[-1:] == ("instructions",))
    files = read_siblings({file for text in texts if text and (file := named_file(text))})
    return files | {"agent.yaml" if name == CONFIG else clean(name): content}


def _open(data: bytes) -> IO[bytes]:
    for magic, opener in _OPENERS.items():
        if data.startswith(magic):
            return opener(io.BytesIO(data))
    return io.BytesIO(data)


def _members(tar: tarfile.TarFile) -> Iterator[tuple[str, bytes]]:
    paths: dict[str, tarfile.TarInfo] = {}
    size = 0
    for count, entry in enumerate(tar, 1):
        check_totals(count, size := size + entry.size)
        shown = clean(entry.name[:200])
        parts = [part for part in entry.name.replace("\\", "/").split("/") if part not in ("", ".")]
        if entry.name.startswith(("/", "\\")) or entry.name[1:3] in (":/", ":\\") or ".." in parts:
            raise refusal(shown, "leads out of the archive; use a relative path without ..")
        if not entry.isdir() and (not entry.isreg() or entry.issparse() or entry.size < 0):
            raise refusal(shown, "is a link or a special file; only files and folders are allowed")
        if entry.isdir() or any(map(is_ignored, parts)):
            continue
        path = "/".join(parts)
        if not path or path != clean(path) or len(path.encode()) > MAX_PATH_BYTES:
            raise refusal(shown, f"must have a UTF-8 path of 1 to {MAX_PATH_BYTES:,} bytes")
        if path in paths:
            raise refusal(shown, "is in the archive twice")
        paths[path] = entry
    for path, entry in paths.items():
        if any(path[:end] in paths for end, letter in enumerate(path) if letter == "/"):
            raise refusal(path, "is inside something that the archive also has as a file")
        if content := tar.extractfile(entry):
            yield path, content.read()


def _walk(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if is_ignored(path.name):
            continue
        if path.is_dir() and not path.is_symlink():
            yield from _walk(path)
        else:
            yield path


def _read_files(folder: Path, paths: Iterable[Path]) -> dict[str, bytes]:
    files, size = {}, 0
    for count, path in enumerate(paths, 1):
        check_totals(count, size := size + path.stat().st_size)
        if not path.is_file() or not path.resolve().is_relative_to(folder.resolve()):
            raise refusal(str(path), "is not a regular file inside the agent's folder")
        files[clean(path.relative_to(folder).as_posix())] = path.read_bytes()
    return files


def is_ignored(name: str) -> bool:
    return name in _IGNORED_NAMES or name.startswith(("._", ".env."))


def check_totals(entries: int, size: int) -> None:
    if entries > MAX_ENTRIES:
        raise Invalid(f"the bundle has more than {MAX_ENTRIES:,} entries")
    if size > MAX_UNPACKED_BYTES:
        raise Invalid(f"the bundle is larger than {MAX_UNPACKED_BYTES >> 20} MiB unpacked")

"""The small files that the server keeps in its data folder."""

import fcntl
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO


def write_private(path: Path, text: str) -> None:
    """Replace a file atomically with one that only its owner can read."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as partial:
        partial.write(text)
        partial.flush()
        os.fsync(partial.fileno())
    Path(partial.name).replace(path)


def new_secret_key() -> str:
    return secrets.token_urlsafe(48)


def secret_keys(folder: Path, *, create: bool) -> list[str]:
    """Return the folder's key, followed by any older ones that a rotation still needs."""
    path = folder / "secret_key"
    if create and not path.exists():
        with tempfile.NamedTemporaryFile("w", dir=folder) as partial, suppress(FileExistsError):
            partial.write(new_secret_key())
            partial.flush()
            os.fsync(partial.fileno())
            os.link(partial.name, path)  # If two processes start together, one wins.
    lines = path.read_text("utf-8-sig").splitlines() if path.exists() else []
    keys = [line.strip() for line in lines if line.strip()]
    if create and not keys:
        raise OSError(f"{path} is empty")
    return keys


def is_new(folder: Path) -> bool:
    """Whether it has been neither set up by a command nor filled from a backup."""
    return not any((folder / name).exists() for name in ("setup.lock", "token"))


def try_lock(path: Path) -> IO[str] | None:
    """Lock a file until it is closed. Returns None if another process holds the lock."""
    file = path.open("a")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file


def last_url(folder: Path) -> str | None:
    """Return the URL of the folder's server. It may be stale, if the server was killed."""
    path = folder / "url"
    return path.read_text().strip() if path.exists() else None

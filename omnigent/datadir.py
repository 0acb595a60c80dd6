"""The small files that the server keeps in its data folder."""

import fcntl
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO


def write_private(path: Path, text: str) -> None:
    """Replace a file in one step with one that only its owner can read."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
        draft.write(text)
    Path(draft.name).replace(path)


def secret_key(folder: Path) -> str:
    path = folder / "secret_key"
    if not path.exists():
        with tempfile.NamedTemporaryFile("w", dir=folder) as draft, suppress(FileExistsError):
            draft.write(secrets.token_urlsafe(48))
            draft.flush()
            os.link(draft.name, path)  # Of two first starts, one wins.
    return path.read_text().strip()


def try_lock(path: Path) -> IO[str] | None:
    """A lock that lasts until the returned file is closed, or None if another process has it."""
    file = path.open("a")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file


def last_url(folder: Path) -> str | None:
    """Where the folder's server listens, or did when it was killed."""
    path = folder / "url"
    return path.read_text().strip() if path.exists() else None

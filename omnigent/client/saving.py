"""Saving the files that a team hands back. Their names come from a model."""

import os
import re
from itertools import count
from pathlib import Path
from typing import BinaryIO

from omnigent.client.connection import Connection, session_path
from omnigent.client.display import one_line
from omnigent.core.errors import Invalid
from omnigent.core.text import Json

NAME_BYTES = 200  # File systems allow 255, and a number may be added.


def safe_name(name: str) -> str:
    """A name with no folder, which is not hidden and cannot be taken for a command's option."""
    base = one_line(re.split(r"[/\\]", name)[-1], len(name))
    base = base.encode()[-NAME_BYTES:].decode(errors="ignore")
    return re.sub(r"^[.~ -]", "_", base) or "file"


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Invalid(f"Cannot save files in {folder}: {error.strerror}.") from None


def save(server: Connection, file: Json, folder: Path) -> Path:
    """Download a file under a name that nothing in the folder has."""
    route = f"{session_path(file['session_id'])}/resources/files/{file['id']}/content"
    try:
        with server.response("GET", route) as response:
            path, target = _create(folder, Path(safe_name(file["name"])))
            try:
                with target:
                    target.writelines(response.iter_bytes())
            except BaseException:
                path.unlink()  # Part of a file must not pass for all of it.
                raise
    except OSError as error:
        raise Invalid(f"Cannot save {file['name']} in {folder}: {error.strerror}.") from None
    return path


def require_new(path: Path) -> None:
    """Check it before the work starts, not after."""
    if os.path.lexists(path):
        raise Invalid(f"{path} exists already. Name a new file for the patch.")
    make_folder(path.parent)


def save_patch(server: Connection, session_id: str, path: Path) -> str:
    """Returns what to tell the user. An empty patch is not saved, because git would refuse it."""
    with server.response("GET", f"{session_path(session_id)}/patch") as response:
        patch = response.read()
    if not patch:
        return "No file has changed, so there is no patch."
    try:
        saved, target = _create(path.parent, Path(path.name))
        with target:
            target.write(patch)
    except OSError as error:
        raise Invalid(f"Cannot save the patch as {path}: {error.strerror}.") from None
    return f"Saved {saved}"


def _create(folder: Path, name: Path) -> tuple[Path, BinaryIO]:
    path, numbers = folder / name, count(2)
    while True:
        try:
            return path, path.open("xb")  # This also refuses to follow a symbolic link.
        except FileExistsError:
            path = folder / f"{name.stem}-{next(numbers)}{name.suffix}"

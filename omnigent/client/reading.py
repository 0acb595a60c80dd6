"""Reading what the user gives a run: a prompt on stdin, a schema and files to attach."""

import sys
from pathlib import Path
from typing import BinaryIO

from omnigent.client.connection import Connection, session_path
from omnigent.core.errors import Invalid
from omnigent.core.text import Json, clean, from_json

MAX_BYTES = 16 * 2**20


def prompt_from_stdin() -> str:
    data = _read(sys.stdin.buffer, "stdin")
    advice = "Convert it to UTF-8, or attach it with --file."
    if b"\0" in data:
        raise Invalid(f"stdin is binary or UTF-16. {advice}")
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Invalid(f"Line {line} of stdin is not UTF-8. {advice}") from None


def schema(path: Path) -> Json:
    name = f"--output-schema {path}"
    with open_file(path, "--output-schema") as file:
        data = _read(file, name)
    try:
        parsed = from_json(data)
    except UnicodeDecodeError:
        raise Invalid(f"{name} is not UTF-8. Save it again with that encoding.") from None
    except ValueError as error:
        raise Invalid(f"{name} is not valid JSON: {error}") from None
    if not isinstance(parsed, dict):
        raise Invalid(f'{name} must hold an object, such as {{"type": "array"}}.')
    return parsed


def attachment(path: Path, option: str) -> BinaryIO:
    if not path.is_file():
        cause = "a folder goes in --workspace" if path.is_dir() else "no such file"
        raise Invalid(f"{option} {path}: {cause}.")
    return open_file(path, option)


def upload(server: Connection, session_id: str, path: Path, option: str) -> Json:
    route = f"{session_path(session_id)}/resources/files"
    with attachment(path, option) as data:
        return server.call("POST", route, files={"file": (clean(path.name), data)})


def open_file(path: Path, option: str) -> BinaryIO:
    try:
        return path.open("rb")
    except OSError as error:
        raise Invalid(f"{option} {path}: {error.strerror}.") from None


def _read(file: BinaryIO, name: str) -> bytes:
    if len(data := file.read(MAX_BYTES + 1)) > MAX_BYTES:
        raise Invalid(f"{name} is larger than {MAX_BYTES >> 20} MiB.")
    return data

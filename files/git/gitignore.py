"""Matches paths against the patterns of one `.gitignore` file, as git does."""

from contextlib import suppress
from typing import Any

# Git applies a pattern to the entry that it names, and pathspec also to everything below that
# entry. So both the pattern and the path get a last segment that no real path can have.
_FILE_END, _FOLDER_END, _ANY_END = "\0f", "\0d", "\0?"


class Patterns:
    def __init__(self, text: str) -> None:
        from pathspec import GitIgnoreSpec  # Slow to import.

        valid: list[Any] = []
        # Not `splitlines`: macOS's usual pattern `Icon\r` has a carriage return in its name.
        for line in text.split("\n"):
            with suppress(ValueError):  # Git too ignores a pattern that it cannot parse.
                valid += GitIgnoreSpec.from_lines([_exact(line.removesuffix("\r"))]).patterns
        self._spec = GitIgnoreSpec(valid)

    def ignores(self, path: str, is_folder: bool) -> bool | None:
        """None if no pattern matches. The folders above `path` are for the caller to check."""
        return self._spec.check_file(f"{path}/{_FOLDER_END if is_folder else _FILE_END}").include


def _exact(line: str) -> str:
    """Rewrite a pattern so that it matches no path below an entry. A comment becomes empty."""
    trimmed = line.rstrip(" ")
    if trimmed.endswith("\\") and trimmed != line:  # The first space is escaped.
        trimmed += " "
    glob = trimmed.removeprefix("!").removesuffix("/")
    if not glob or line.startswith("#"):
        return ""
    if "/" not in glob:
        glob = f"**/{glob}"
    if glob.endswith("/**"):  # It matches what is in a folder, and not the folder.
        glob += "/*"
    sign = "!" if line.startswith("!") else ""
    return f"{sign}{glob}/{_FOLDER_END if trimmed.endswith('/') else _ANY_END}"

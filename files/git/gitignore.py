"""Matches paths against the patterns of one `.gitignore` file, as git does."""

import os
import re
import string
from contextlib import suppress
from typing import Any

# Git applies a pattern to the entry that it names, and pathspec also to everything below that
# entry. So both the pattern and the path get a last segment that no real path can have.
_FILE_END, _FOLDER_END, _ANY_END = "\0f", "\0d", "\0?"

_CLASSES = {
    "alnum": string.ascii_letters + string.digits,
    "alpha": string.ascii_letters,
    "blank": " \t",
    "cntrl": "".join(map(chr, [*range(32), 127])),
    "digit": string.digits,
    "graph": "".join(map(chr, range(33, 127))),
    "lower": string.ascii_lowercase,
    "print": "".join(map(chr, range(32, 127))),
    "punct": string.punctuation,
    "space": " \t\n\r",
    "upper": string.ascii_uppercase,
    "xdigit": string.hexdigits,
}
# In brackets: a class, a character or a range.
_MEMBER = r"\[:([^]]{0,20}):\]|(\\.|[^\\])(?:-(\\.|[^]\\]))?"
_ESCAPE_OR_BRACKETS = re.compile(
    rf"\\.|\[(?:(?P<negation>[!^]?+)(?P<members>(?>{_MEMBER})(?:(?!\])(?>{_MEMBER}))*+)\])?"
)
_BYTES = "".join(map(chr, range(256)))
_NO_BYTE = chr(256)


class Patterns:
    def __init__(self, text: str) -> None:
        from pathspec import GitIgnoreSpec  # Slow to import.

        valid: list[Any] = []
        # Not `splitlines`: macOS's usual pattern `Icon\r` has a carriage return in its name.
        for line in _as_bytes(text).split("\n"):
            with suppress(ValueError):  # Git too ignores a pattern that it cannot parse.
                valid += GitIgnoreSpec.from_lines([_exact(line.removesuffix("\r"))]).patterns
        self._spec = GitIgnoreSpec(valid)

    def ignores(self, path: str, is_folder: bool) -> bool | None:
        """None if no pattern matches. The folders above `path` are for the caller to check."""
        end = _FOLDER_END if is_folder else _FILE_END
        return self._spec.check_file(f"{_as_bytes(path)}/{end}").include


def _as_bytes(text: str) -> str:
    """Git matches bytes, so each becomes one character."""
    return os.fsencode(text).decode("latin-1")


def _exact(line: str) -> str:
    """Rewrite a pattern so that it matches no path below an entry. A comment becomes empty."""
    trimmed = line.rstrip(" ")
    backslashes = len(trimmed) - len(trimmed.rstrip("\\"))
    if backslashes % 2 and trimmed != line:  # The first space is escaped.
        trimmed += " "
    glob = trimmed.removeprefix("!").removesuffix("/")
    if not glob or line.startswith("#"):
        return ""
    if "/" not in glob:
        glob = f"**/{glob}"
    if glob.endswith("/**"):  # It matches what is in a folder, and not the folder.
        glob += "/*"
    glob = _ESCAPE_OR_BRACKETS.sub(_plain_brackets, glob)
    sign = "!" if line.startswith("!") else ""
    return f"{sign}{glob}/{_FOLDER_END if trimmed.endswith('/') else _ANY_END}"


def _plain_brackets(found: re.Match[str]) -> str:
    """Pathspec reads brackets as a regex: with no classes or escapes, and able to match a slash."""
    if found[0].startswith("\\"):
        return found[0]
    if not found["members"]:
        raise ValueError("A bracket is not closed.")
    chosen: set[str] = set()
    for name, low, high in re.findall(_MEMBER, found["members"]):
        if low:
            chosen.update(low[-1], _BYTES[ord(low[-1]) : ord((high or low)[-1]) + 1])
        elif name in _CLASSES:
            chosen.update(_CLASSES[name])
        else:
            raise ValueError(f"There is no class {name}.")
    if found["negation"]:
        chosen = set(_BYTES) - chosen
    # `]` is literal only at the start and `-` at the end. The filler keeps `!` and `^` literal.
    first, last = "]" * ("]" in chosen), "-" * ("-" in chosen)
    inner = chosen - set("]-/\0")
    runs = "".join(each if each in inner else "\0" for each in _BYTES).split("\0")
    ranges = "".join(f"{run[0]}-{run[-1]}" for run in runs if run)
    return f"[{first}{_NO_BYTE}{ranges}{last}]"

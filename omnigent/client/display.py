"""Makes text from models, tools and other users safe to show in a terminal."""

import re
import sys

# Control characters except tab and newline, and those that reorder the text around them.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return _CONTROL.sub("", text)


def one_line(text: str, width: int = 200) -> str:
    line = " ".join(printable(text).split())
    return line if len(line) <= width else f"{line[: width - 1]}…"


def note(text: str) -> None:
    """Tell the user something that is not the command's output."""
    print(printable(text), file=sys.stderr)

"""Finding the commands in a shell script, without running it.

This catches what a model writes in good faith. What holds against a determined one is the sandbox.
"""

import re
import shlex
from collections.abc import Iterator
from itertools import groupby
from pathlib import PurePosixPath

MAX_NESTING = 8
OPERATORS = ";&|()`\n"
SHELLS = {"sh", "bash", "dash", "zsh", "ksh"}
KEYWORDS = {"!", "{", "if", "then", "elif", "else", "while", "until", "do"}
# Programs that run the rest of their line, each with those of its options that take a value.
WRAPPERS = {
    "sudo": "-u -g -C -D -h -p --user --group",
    "env": "-u -C --unset --chdir",
    "timeout": "-k -s --signal --kill-after",
    "xargs": "-a -d -E -I -L -n -P -s",
    "nice": "-n",
    **dict.fromkeys(["builtin", "command", "exec", "nohup", "setsid", "stdbuf", "time"], ""),
}
GIT_VALUE_OPTIONS = {"-C", "-c", "--git-dir", "--work-tree", "--namespace"}
_PREAMBLE = re.compile(r"-.*|\w+=.*|[\d.]+[smhd]?", re.DOTALL)
_QUOTED_SUBSTITUTION = re.compile(r"\$\(([^()]*)\)|`([^`]*)`")


def commands(script: str, depth: int = 0) -> Iterator[list[str]]:
    """Each simple command as its words, the first being the program's bare name."""
    if depth > MAX_NESTING:
        raise ValueError(f"the command nests shells more than {MAX_NESTING} deep")
    for is_operator, group in groupby(_words(script), lambda word: not word.strip(OPERATORS)):
        words = [] if is_operator else list(group)
        inner = ["".join(parts) for word in words for parts in _QUOTED_SUBSTITUTION.findall(word)]
        if command := _unwrapped(words):
            yield command
            if command[0] == "eval":
                inner.append(" ".join(command[1:]))
            elif command[0] in SHELLS and has_flag(command, "c"):
                inner.extend(operands(command[1:]))
        for nested in inner:
            yield from commands(nested, depth + 1)


def operands(words: list[str]) -> list[str]:
    return [word for word in words if not word.startswith("-")]


def has_flag(words: list[str], letters: str, *long: str) -> bool:
    """Whether one of the short options, alone or bundled, or one of the long ones is given."""
    return any(
        word.startswith(long) if word.startswith("--") else set(word) & set(letters)
        for word in words
        if word.startswith("-")
    )


def split_git(command: list[str]) -> tuple[list[str], list[str]]:
    """Git's own options, and the sub-command with its arguments."""
    at = 1
    while at < len(command) and command[at].startswith("-"):
        at += 2 if command[at] in GIT_VALUE_OPTIONS else 1
    return command[1:at], command[at:]


def _words(script: str) -> list[str]:
    script = re.sub(r"(?m)^[ \t]*#.*", "", script.replace("\\\n", ""))
    lexer = shlex.shlex(script, posix=True, punctuation_chars=OPERATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        return [word for word in lexer if word]
    except ValueError:  # A lone quote, as in a here-document: read everything as unquoted.
        return _words(re.sub(r"""['"\\]""", "", script))


def _unwrapped(words: list[str]) -> list[str]:
    takes_value: list[str] = []
    rest = iter(words)
    for word in rest:
        program = PurePosixPath(word).name
        if word in takes_value:
            next(rest, None)
        elif program in WRAPPERS:
            takes_value = WRAPPERS[program].split()
        elif word not in KEYWORDS and not _PREAMBLE.fullmatch(word):
            return [program, *rest]
    return []

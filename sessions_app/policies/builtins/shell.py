"""Finding the commands in a shell script, without running it.

This catches what a model writes in good faith. Only the sandbox stops a determined one.
"""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

MAX_NESTING = 8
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
_QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*+"|\\.""")
_TOKEN = re.compile(rf"#.*|(?P<operator>[;&|()`\n])|(?P<word>(?:{_QUOTED.pattern}|[^\s;&|()`])++)")
_PREAMBLE = re.compile(r"-.*|\w+=.*|[\d.]+[smhd]?", re.DOTALL)
_QUOTED_SUBSTITUTION = re.compile(r"\$\(([^()]*)\)|`([^`]*)`")


def commands(script: str, depth: int = 0) -> Iterator[list[str]]:
    """Each simple command as its words, the first being the program's bare name."""
    if depth > MAX_NESTING:
        raise ValueError(f"the command nests shells more than {MAX_NESTING} deep")
    for words in _split(script):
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


def _split(script: str) -> list[list[str]]:
    """Unlike `shlex`, this ends a command at a newline and survives a lone quote."""
    lines: list[list[str]] = [[]]
    for token in _TOKEN.finditer(script.replace("\\\n", "")):
        if token["operator"]:
            lines.append([])
        elif token["word"]:
            lines[-1].append(_QUOTED.sub(_unquoted, token["word"]))
    return lines


def _unquoted(part: re.Match[str]) -> str:
    return part[0][1:] if part[0].startswith("\\") else part[0][1:-1]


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

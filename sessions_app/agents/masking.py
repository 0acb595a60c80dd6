"""An agent's files with their secrets hidden, and the way back when such files are saved."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from sessions_app.agents.document import KeyPath, Node, refusal
from sessions_app.agents.rewrite import AgentFile, agent_files

MASK = "********"

_WORD = r"(?:api[_-]?key|token|secret|password)"
_SECRET_NAME = re.compile(rf"(?:^|[_-]){_WORD}$", re.IGNORECASE)
_SECRET_MAPS = ("headers", "extra_headers", "env", "connection")
_NEVER_SECRET = ("prompt", "instructions", "description", "parameters", "output_schema", "labels")
_ADDRESS_KEYS = ("base_url", "url", "command")
_NAMED = rf"[\w-]{{0,40}}?{_WORD}"
_VALUE = r"""(?:"[^"]+"|'[^']+'|[^\s"']+)"""
# In each, the first group leads up to a secret, and the second is the secret.
_IN_ADDRESS = (
    re.compile(r"(://(?:[^/\s:@]*:)?)([^/\s]+)(?=@)"),  # A URL's password.
    re.compile(rf"([?&](?:key|{_NAMED})=)([^&#\s]+)", re.IGNORECASE),
)
_HEADER = rf"(?:authorization|{_NAMED}): *(?:(?:bearer|basic|token) +)?"
_IN_COMMAND = (
    *_IN_ADDRESS,
    re.compile(rf"""((?<![^\s"'=])(?:{_NAMED}=|-{_NAMED} +|{_HEADER}))({_VALUE})""", re.IGNORECASE),
)


def secrets_in(text: str) -> list[str]:
    """What `mask` would hide in an address or a command line."""
    return [found[2].strip("\"'") for pattern in _IN_COMMAND for found in pattern.finditer(text)]


def mask(files: dict[str, bytes]) -> dict[str, bytes]:
    """Replace each secret in the agent's YAML files by `MASK`, keeping comments and layout."""
    masked = dict(files)
    for file in agent_files(files):
        masked[file.name] = file.rewritten(files[file.name], _masks(file))
    return masked


def unmask(files: dict[str, bytes], previous: dict[str, bytes] | None) -> dict[str, bytes]:
    """Put the secrets of `previous` back wherever `files` still has their masks.

    Raises `Invalid` for a mask that stands for nothing, or whose secret would now be sent to
    another address: whoever edits an agent must not learn its keys that way.
    """
    restored = dict(files)
    nothing = AgentFile("", Node(None))
    before = list(agent_files(previous)) if previous else [nothing]
    by_name = {file.name: file for file in before}
    for index, file in enumerate(agent_files(files)):
        # The first is the root file, which may have been renamed.
        old = by_name.get(file.name, nothing) if index else before[0]
        restored[file.name] = file.rewritten(files[file.name], _secrets(file, old))
    return restored


def _secrets(file: AgentFile, old: AgentFile) -> dict[Node, str]:
    masks = _masks(old)
    hidden = {path: (masks[node], text) for path, node, text in old.scalars() if node in masks}
    masked = {node for node in _masks(file) if MASK in (node.text or "")}
    # Every path counts, since an alias could carry a secret to where it can be read.
    places = [(path, node) for path, node, _ in file.scalars() if node in masked]
    secrets: dict[Node, str] = {}
    for path, node in places:
        shown, secret = hidden.get(path, (None, ""))
        if shown != node.text or secrets.setdefault(node, secret) != secret:
            raise refusal(file.name, "is masked, but no secret is saved for it; enter it", path)
    addresses, old_addresses = _addresses(file, secrets), _addresses(old, {})
    for path, _ in places:
        if addresses[_owner(path)] != old_addresses[_owner(path)]:
            raise refusal(file.name, "is masked, but its address has changed; enter it again", path)
    return secrets


def _masks(file: AgentFile) -> dict[Node, str]:
    """What to show for each value that is, or holds, a secret."""
    masks = dict.fromkeys(_flag_values(file.root), MASK)
    for path, node, text in file.scalars():
        own = path[len(_owner(path)) :]
        if own[0] == "tools" or any(key in _NEVER_SECRET for key in own[:2]):
            continue
        if _is_secret(path, own):
            masks[node] = MASK
            continue
        patterns = _IN_COMMAND if {"command", "args"} & {*own[-2:]} else _IN_ADDRESS
        if any(pattern.search(text) for pattern in patterns):
            for pattern in patterns:
                text = pattern.sub(rf"\1{MASK}", text)
            masks.setdefault(node, text)
    return masks


def _is_secret(path: KeyPath, own: KeyPath) -> bool:
    if _owner(path)[-2:] == ("tools", "builtins") and isinstance(own[0], int):
        return own[1:] not in ((), ("name",))
    if own[1:] and own[-2] in _SECRET_MAPS:
        return own[-2:] != ("connection", "base_url")
    return bool(_SECRET_NAME.search(str(own[-1])))


def _flag_values(root: Node) -> Iterator[Node]:
    """The argument after one such as `--api-key`."""
    for path, node in root.walk():
        if path[-1:] in (("args",), ("command",)) and isinstance(node.value, list):
            for flag, value in pairwise(node.value):
                name = flag.text or ""
                if value.text and name.startswith("-") and _SECRET_NAME.search(name):
                    yield value


def _owner(path: KeyPath) -> KeyPath:
    """The path of the agent, tool or subtask executor that a value belongs to."""
    start = 0
    while len(path) > start + 2 and path[start] in ("tools", "subtasks"):
        start += 2
    return path[:start]


def _addresses(file: AgentFile, secrets: dict[Node, str]) -> dict[KeyPath, dict[KeyPath, str]]:
    """Where each owner's secrets go."""
    found: dict[KeyPath, dict[KeyPath, str]] = defaultdict(dict)
    for path, node, text in file.scalars():
        if path[-1] in _ADDRESS_KEYS:
            found[_owner(path)][path] = secrets.get(node, text)
    return found

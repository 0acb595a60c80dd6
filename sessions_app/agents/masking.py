"""Masks the secrets in an agent's files, and restores them when masked files are saved."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from sessions_app.agents.document import KeyPath, Node, refusal
from sessions_app.agents.layout import SERVERS, VARIABLES, AgentFile, agent_files
from sessions_app.agents.secret_references import is_only_a_reference

MASK = "********"

_WORD = r"(?:api[_-]?key|token|secret|password)"
_SECRET_NAME = re.compile(rf"(?:^|[_-]){_WORD}$", re.IGNORECASE)
_SECRET_MAPS = ("headers", "extra_headers", "env", "connection")
_NEVER_SECRET = ("prompt", "instructions", "description", "parameters", "output_schema", "labels")
_ADDRESS_KEYS = ("base_url", "url", "command")
_NAMED = rf"[\w-]{{0,40}}?{_WORD}"
_VALUE = r"""(?:"[^"]+"|'[^']+'|[^\s"']+)"""
# In each, the first group is the text before a secret, and the second is the secret.
_IN_ADDRESS = (
    re.compile(r"(://(?:[^/\s:@]*:)?)([^/\s]+)(?=@)"),  # A URL's password.
    re.compile(rf"([?&](?:key|{_NAMED})=)([^&#\s]+)", re.IGNORECASE),
)
_HEADER = rf"(?:authorization|{_NAMED}): *(?:(?:bearer|basic|token) +)?"
_IN_COMMAND = (
    *_IN_ADDRESS,
    re.compile(rf"""((?<![^\s"'=])(?:{_NAMED}=|-{_NAMED} +|{_HEADER}))({_VALUE})""", re.IGNORECASE),
)
_VENDOR_KEY = re.compile(r"sk-(?<![A-Za-z0-9]sk-)[A-Za-z0-9_-]{20,}")


def mask_text(text: str) -> str:
    """Masks the secrets that can be recognized in any text: those in URLs, and vendors' keys."""
    if "://" in text:
        for pattern in _IN_ADDRESS:
            text = pattern.sub(rf"\1{MASK}", text)
    return _VENDOR_KEY.sub(MASK, text)


def mask_options(value: Any, name: str = "") -> Any:
    """Masks each value in a model's options whose name says that it is secret."""
    if name in (*_SECRET_MAPS, "authorization") or _SECRET_NAME.search(name):
        return dict.fromkeys(value, MASK) if isinstance(value, dict) else MASK
    if isinstance(value, dict):
        return {key: mask_options(each, str(key).lower()) for key, each in value.items()}
    return [mask_options(each) for each in value] if isinstance(value, list) else value


def secrets_in(text: str) -> list[str]:
    """Returns the secrets that `mask` would hide in a URL or a command line."""
    return [found[2].strip("\"'") for pattern in _IN_COMMAND for found in pattern.finditer(text)]


def mask(files: dict[str, bytes]) -> dict[str, bytes]:
    """Replace each secret in the agent's YAML files by `MASK`, keeping comments and layout."""
    masked = dict(files)
    for file in agent_files(files):
        masked[file.name] = file.rewritten(files[file.name], _masks(file))
    return masked


def has_secrets(files: dict[str, bytes]) -> bool:
    return any(map(_masks, agent_files(files)))


def unmask(files: dict[str, bytes], previous: dict[str, bytes] | None) -> dict[str, bytes]:
    """Put the secrets of `previous` back wherever `files` still has their masks.

    Raises `Invalid` for a mask with no saved secret, or whose secret would now be sent to
    another address: whoever edits an agent must not learn its keys that way.
    """
    restored = dict(files)
    nothing = AgentFile("", Node(None))
    before = list(agent_files(previous)) if previous else [nothing]
    by_name = {file.name: file for file in before}
    for index, file in enumerate(agent_files(files)):
        # The first is the root file, which may have been renamed.
        old = by_name.get(file.name, nothing) if index else before[0]
        if old is nothing and file.is_unused:  # Its asterisks are a placeholder, not our mask.
            continue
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
    """Returns the masked text of each value that is or contains a secret."""
    masks = dict.fromkeys(_flag_values(file.root), MASK)
    for path, node, text in file.scalars():
        own = path[len(_owner(path)) :]
        if own[0] == "tools" or any(key in _NEVER_SECRET for key in own[:2]):
            continue
        if is_only_a_reference(text):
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


def _is_server_variable(path: KeyPath) -> bool:
    return path[0] == SERVERS and path[2:3] == (VARIABLES,)


def _is_secret(path: KeyPath, own: KeyPath) -> bool:
    if _is_server_variable(path):
        return True
    if _owner(path)[-2:] == ("tools", "builtins") and isinstance(own[0], int):
        return own[1:] not in ((), ("name",))
    if "credential_proxy" in own:  # Its `secret` and `env` hold only names.
        return False
    if own[1:] and own[-2] in _SECRET_MAPS:
        return own[-2:] != ("connection", "base_url")
    return bool(_SECRET_NAME.search(str(own[-1])))


def _flag_values(root: Node) -> Iterator[Node]:
    """Yields each argument that follows a flag such as `--api-key`."""
    for path, node in root.walk():
        if path[-1:] in (("args",), ("command",)) and isinstance(node.value, list):
            for flag, value in pairwise(node.value):
                name = flag.text or ""
                if value.text and name.startswith("-") and _SECRET_NAME.search(name):
                    yield value


def _owner(path: KeyPath) -> KeyPath:
    """Returns the path of the agent, tool or subtask executor that a value belongs to."""
    start = 0
    while len(path) > start + 2 and path[start] in ("tools", "subtasks", SERVERS):
        start += 2
    return path[:start]


def _addresses(file: AgentFile, secrets: dict[Node, str]) -> dict[KeyPath, dict[KeyPath, str]]:
    """Returns the URLs and commands that each owner's secrets are sent to."""
    found: dict[KeyPath, dict[KeyPath, str]] = defaultdict(dict)
    for path, node, text in file.scalars():
        if path[-1] in _ADDRESS_KEYS or _is_server_variable(path):  # One may be part of a URL.
            found[_owner(path)][path] = secrets.get(node, text)
    return found

"""An agent's files with their secrets hidden, and the way back when such files are saved."""

import re
from collections import defaultdict

from sessions_app.agents.document import KeyPath, Node, refusal
from sessions_app.agents.rewrite import AgentFile, agent_files

MASK = "********"

_SECRET_KEY = re.compile(r"(^|[_-])(api[_-]?key|token|secret|password)$", re.IGNORECASE)
_SECRET_MAPS = ("headers", "extra_headers", "env", "connection")
_ADDRESS_KEYS = ("base_url", "url", "command")
_URL_PASSWORD = re.compile(r"(://[^/\s:]*:)[^/\s]+(?=@)")
_URL_KEY = re.compile(r"([?&][\w-]{0,40}(?:key|token|secret|password)=)[^&#\s]+", re.IGNORECASE)


def mask(files: dict[str, bytes]) -> dict[str, bytes]:
    """Replace each secret in the YAML files by `MASK`, keeping comments and layout."""
    masked = dict(files)
    for file in agent_files(files):
        masked[file.name] = file.rewritten(files[file.name], _masks(file))
    return masked


def unmask(files: dict[str, bytes], previous: dict[str, bytes]) -> dict[str, bytes]:
    """Put the secrets of `previous` back wherever `files` still has their masks.

    Raises `Invalid` for a mask that stands for nothing, or whose secret would now be sent to
    another address: whoever edits an agent must not learn its keys that way.
    """
    restored = dict(files)
    before = list(agent_files(previous))
    by_name = {file.name: file for file in before}
    for index, file in enumerate(agent_files(files)):
        # The root file may have been renamed.
        old = by_name.get(file.name, AgentFile("", Node(None))) if index else before[0]
        restored[file.name] = file.rewritten(files[file.name], _secrets(file, old))
    return restored


def _secrets(file: AgentFile, old: AgentFile) -> dict[Node, str]:
    old_masks = _masks(old)
    hidden = {
        path: (old_masks[node], text) for path, node, text in old.scalars() if node in old_masks
    }
    masked = {node for path, node, text in file.scalars() if _is_masked(path, text)}
    addresses, old_addresses = _addresses(file), _addresses(old)
    secrets: dict[Node, str] = {}
    for path, node, text in file.scalars():  # Every path, since an alias can carry a key elsewhere.
        if node not in masked:
            continue
        shown, secret = hidden.get(path, (None, ""))
        if shown != text or secrets.setdefault(node, secret) != secret:
            raise refusal(file.name, "is masked, but no such secret is saved; enter it again", path)
        if addresses[_owner(path)] != old_addresses[_owner(path)]:
            raise refusal(file.name, "is masked, but its address has changed; enter it again", path)
    return secrets


def _masks(file: AgentFile) -> dict[Node, str]:
    masks: dict[Node, str] = {}
    for path, node, text in file.scalars():
        if _is_secret(path):
            masks[node] = MASK
        elif (shown := _hide_in_urls(text)) != text:
            masks.setdefault(node, shown)
    return masks


def _is_masked(path: KeyPath, text: str) -> bool:
    if _is_secret(path):
        return text == MASK
    return MASK in text and MASK in _hide_in_urls(text.replace(MASK, "x"))


def _is_secret(path: KeyPath) -> bool:
    match path:
        case (*_, "connection", "base_url"):
            return False
        case (*_, "tools", "builtins", int(), key):
            return key != "name"
        case (*_, "tools", "builtins", int(), _, _):
            return True
        case (*_, "tools", _) | (*_, "tools", _, "type" | "description" | "prompt"):
            return False  # A tool may be named `env` or `token`.
        case (*_, parent, _) if parent in _SECRET_MAPS:
            return True
    return bool(_SECRET_KEY.search(str(path[-1])))


def _hide_in_urls(text: str) -> str:
    return _URL_KEY.sub(rf"\1{MASK}", _URL_PASSWORD.sub(rf"\1{MASK}", text))


def _owner(path: KeyPath) -> KeyPath:
    """The path of the agent, tool or subtask executor that a value belongs to."""
    start = 0
    while path[start : start + 1] in (("tools",), ("subtasks",)) and len(path) > start + 2:
        start += 2
    return path[:start]


def _addresses(file: AgentFile) -> dict[KeyPath, dict[KeyPath, str]]:
    """Where each owner's secrets go."""
    found: dict[KeyPath, dict[KeyPath, str]] = defaultdict(dict)
    for path, _, text in file.scalars():
        if path[-1] in _ADDRESS_KEYS:
            found[_owner(path)][path] = MASK if _is_secret(path) else _hide_in_urls(text)
    return found

"""Removes from a program's model request whatever would cost more than the ledger records."""

import re
from typing import Any

from omnigent.core.text import Json
from sessions_app.agents import billing
from sessions_app.agents.spec import Executor

# The types of the tools that the program runs itself, and of the web searches that are counted.
_TOOL_TYPE = re.compile(
    r"function|custom|namespace|tool_search|local_shell|apply_patch|web_search"
    r"|(bash|text_editor|computer|memory|web_search|tool_search_tool_\w+)_\d{8}"
)


def restrict(body: Json, executor: Executor) -> Json:
    """An option stays only if an admin's agent file gives it the same value."""
    given = executor.options.items()
    kept = {
        name: value
        for name, value in body.items()
        if name not in billing.OPTIONS or name == "tools" or (name, value) in given
    }
    if isinstance(items := kept.get("input"), list):  # Codex declares tools in items too.
        kept["input"] = list(map(_without_paid_tools, items))
    return _without_paid_tools(kept)


def _without_paid_tools(holder: Any) -> Any:
    if not (isinstance(holder, dict) and isinstance(tools := holder.get("tools"), list)):
        return holder
    return holder | {"tools": [_without_paid_tools(tool) for tool in tools if _is_allowed(tool)]}


def _is_allowed(tool: Any) -> bool:
    return isinstance(tool, dict) and bool(_TOOL_TYPE.fullmatch(str(tool.get("type") or "custom")))

"""Which tools a turn is offered. Each family gives only what its agent can use."""

from collections.abc import Callable, Iterable

from runners.tools import (
    authoring,
    children,
    functions,
    inbox,
    mcp,
    policies,
    python,
    session_files,
    sessions,
    sharing,
    web,
    workspace,
)
from runners.tools.base import Tool, Toolbox
from runners.work import Work

Family = Callable[[Work], Iterable[Tool]]

# What an agent works with. These can also be run in the background.
EQUIPMENT: tuple[Family, ...] = (
    functions.offer,
    workspace.offer,
    session_files.offer,
    python.offer,
    mcp.offer,
    web.offer,
)
# How it deals with its own and other sessions.
SESSION_TOOLS: tuple[Family, ...] = (
    children.offer,
    sessions.offer,
    authoring.offer,
    sharing.offer,
    policies.offer,
)


def toolbox_for(work: Work) -> Toolbox:
    equipment = [tool for offer in EQUIPMENT for tool in offer(work)]
    others = [tool for offer in SESSION_TOOLS for tool in offer(work)]
    return {tool.name: tool for tool in (*equipment, *others, *inbox.offer(work, equipment))}

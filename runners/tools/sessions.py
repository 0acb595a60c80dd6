"""Tools that list and read sessions, and rename the agent's own."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from omnigent.core.text import Json, cut
from runners.tools.base import Effect, Invocation, Tool, ToolFailure, tool
from runners.turn_context import TurnContext
from sessions_app import wire
from sessions_app.accounts import access
from sessions_app.lifecycle import dispatches, elicitations, outputs, sessions
from sessions_app.models import Runner, Session


def offer(ctx: TurnContext) -> Iterator[Tool]:
    if not ctx.session.is_subtask:
        yield from (sys_session_list, sys_session_get_history, sys_session_get_info)
    if ctx.session.parent_id is None:
        yield sys_session_rename


@tool(Effect.NONE)
def sys_session_list(
    inv: Invocation,
    agent_name: str | None = None,
    limit: Annotated[int, Field(ge=1, le=100)] = 20,
    cursor: str | None = None,
) -> Json:
    """List your open sub-agents, and your user's top-level sessions, newest first."""
    children = inv.session.children.filter(closed=False).select_related("agent").order_by("id")
    tops = access.reachable_from(inv.session).filter(depth=0, archived=False)
    if agent_name:
        tops = tops.filter(agent__name=agent_name)
    if cursor:
        tops = tops.filter(id__lt=cursor)
    page = list(tops.select_related("agent").order_by("-id")[: limit + 1])
    live = set(Runner.live().values_list("id", flat=True))
    return {
        "sub_agents": [
            {
                "agent": child.agent_name,
                "title": dispatches.short_title(child),
                "conversation_id": child.id,
            }
            for child in children
        ],
        "sessions": [_summary(session, session.runner_id in live) for session in page[:limit]],
        "next_cursor": page[limit - 1].id if len(page) > limit else None,
    }


def _summary(session: Session, runner_online: bool) -> Json:
    return {
        "session_id": session.id,
        "agent_name": session.agent_name,
        "title": session.title,
        "status": wire.status(session.status),
        "runner_id": session.runner_id,
        "runner_online": runner_online,
        "parent_session_id": session.parent_id,
    }


@tool(Effect.NONE)
def sys_session_get_history(
    inv: Invocation,
    conversation_id: str,
    tail_items: Annotated[int, Field(ge=1, le=50)] = 10,
    content_max_chars: Annotated[int, Field(ge=1, le=100_000)] = 2000,
    content_offset_chars: Annotated[int, Field(ge=0)] = 0,
) -> Json:
    """Read the last items of a session. Page through a long one with content_offset_chars."""
    session = inv.find_session(conversation_id, "conversation_id")

    def part(text: str) -> str:
        return cut(text[content_offset_chars:], content_max_chars)

    def shown(item_id: str, type_: str, data: Json) -> Json:
        match type_:
            case "message":
                return {"type": type_, "role": data["role"], "text": part(wire.message_text(data))}
            case "function_call":
                return {"type": type_, "tool": data["name"], "args": part(data["arguments"])}
            case "function_call_output":
                return {"type": type_, "output": part(outputs.read(item_id, data))}
        return {"type": type_}

    tail = list(session.items.order_by("-seq").values_list("id", "type", "data")[:tail_items])
    return {
        "conversation_id": session.id,
        "agent": session.agent_name,
        "title": dispatches.short_title(session) if session.parent_id else session.title,
        "items": [shown(*row) for row in reversed(tail)],
    }


@tool(Effect.NONE)
def sys_session_get_info(inv: Invocation, session_id: str | None = None) -> Json:
    """How a session stands; your own by default."""
    session = inv.find_session(session_id or inv.session.id)
    asked = [
        wire.elicitation_request(each, session.id) for each in elicitations.pending_for(session)
    ]
    return _summary(session, Runner.is_live(session.runner_id)) | {
        "last_activity_at": wire.seconds(session.updated_at),
        "agent_id": session.agent_id,
        "sub_agent_name": session.sub_agent_name,
        "model": session.model_override or session.spec().executor.model,
        "reasoning_effort": session.reasoning_effort,
        "workspace": session.workspace,
        "host_id": None,
        "git_branch": None,
        "pending_elicitations": asked,
        "pending_elicitation_count": len(asked),
    }


@tool(Effect.TREE)
def sys_session_rename(
    inv: Invocation, title: Annotated[str, Field(min_length=2, max_length=100)]
) -> Json:
    """Give this session a short title."""
    if inv.session.parent_id:  # Its parent continues it by its title.
        raise ToolFailure({"renamed": False, "title": inv.session.title, "reason": "not_top_level"})
    sessions.update(inv.tree, inv.session, title=title)
    return {"renamed": True, "title": title, "reason": None}

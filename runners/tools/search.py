"""The tool that finds what was said in other sessions."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from omnigent.core.text import Json
from runners.tools.base import Effect, Invocation, Tool, tool
from runners.turn_context import TurnContext
from sessions_app import wire
from sessions_app.accounts import access
from sessions_app.search import Search

EXCERPT_CONTEXT = 200


def offer(ctx: TurnContext) -> Iterator[Tool]:
    if "search_conversations" in ctx.spec.builtins:
        yield search_conversations


@tool(Effect.NONE)
def search_conversations(
    inv: Invocation,
    query: Annotated[str, Field(pattern=r"\S", max_length=1000)],
    limit: Annotated[int, Field(ge=1, le=100)] = 10,
) -> Json:
    """Find messages in your user's other sessions that have all these words, newest first. Read
    around one with sys_session_get_history."""
    search = Search(query)
    others = access.reachable_from(inv.session).exclude(id=inv.session.id)
    found = search.messages(others).select_related("session")[:limit]
    return {
        "results": [
            {
                "conversation_id": item.session_id,
                "title": item.session.title,
                "role": item.data["role"],
                "created_at": wire.seconds(item.created_at),
                "text": search.locate(item, EXCERPT_CONTEXT, EXCERPT_CONTEXT).text,
            }
            for item in found
        ]
    }

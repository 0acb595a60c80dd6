"""The tool that finds what was said in other sessions."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from omnigent.core.text import Json
from runners.tools.base import Effect, Tool, Use, tool
from runners.work import Work
from sessions_app import access, search, wire

AROUND = 200


def offer(work: Work) -> Iterator[Tool]:
    if "search_conversations" in work.spec.builtins:
        yield search_conversations


@tool(Effect.NONE)
def search_conversations(
    use: Use,
    query: Annotated[str, Field(pattern=r"\S", max_length=1000)],
    limit: Annotated[int, Field(ge=1, le=100)] = 10,
) -> Json:
    """Find messages in your user's other sessions that have all these words, newest first. Read
    around one with sys_session_get_history."""
    words = query.split()[:20]
    others = access.reachable_from(use.session).exclude(id=use.session.id)
    found = search.saying(*words).filter(session__in=others).select_related("session")
    return {
        "results": [
            {
                "conversation_id": item.session_id,
                "title": item.session.title,
                "role": item.data["role"],
                "created_at": wire.seconds(item.created_at),
                "text": _excerpt(wire.message_text(item.data), words[0]),
            }
            for item in found.order_by("-seq")[:limit]
        ]
    }


def _excerpt(text: str, word: str) -> str:
    start = max(text.lower().find(word.lower()) - AROUND, 0)
    return text[start : start + len(word) + 2 * AROUND]

"""Tools that list and resolve a session's review comments."""

from collections.abc import Iterator
from typing import Literal

from omnigent.core.text import Json
from runners.tools.base import Effect, Invocation, Tool, tool
from runners.turn_context import TurnContext
from sessions_app.workspaces import comments

Status = Literal["draft", "addressed"]


def offer(ctx: TurnContext) -> Iterator[Tool]:
    if ctx.session.commented:
        yield from (list_comments, update_comment)


@tool(Effect.NONE)
def list_comments(inv: Invocation, path: str | None = None, status: Status | None = None) -> Json:
    """List the review comments on this session's files. Those in `draft` are still open."""
    return {"comments": [comments.as_json(c) for c in comments.listed(inv.session, path, status)]}


@tool(Effect.TREE)
def update_comment(inv: Invocation, comment_id: str, status: Status) -> Json:
    """Mark a review comment as `addressed` once you have dealt with it, or open it again."""
    comment = comments.find(inv.session, comment_id)
    comments.set_status(inv.tree, comment, status)
    return {"comment": comments.as_json(comment)}

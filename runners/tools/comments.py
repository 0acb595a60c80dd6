"""Tools with which an agent works through a session's review comments."""

from collections.abc import Iterator
from typing import Literal

from omnigent.core.text import Json
from runners.tools.base import Effect, Tool, Use, tool
from runners.work import Work
from sessions_app.lifecycle import comments

Status = Literal["draft", "addressed"]


def offer(work: Work) -> Iterator[Tool]:
    if work.session.commented:
        yield from (list_comments, update_comment)


@tool(Effect.NONE)
def list_comments(use: Use, path: str | None = None, status: Status | None = None) -> Json:
    """List the review comments on this session's files. Those in `draft` are still open."""
    return {"comments": [comments.as_json(c) for c in comments.listed(use.session, path, status)]}


@tool(Effect.TREE)
def update_comment(use: Use, comment_id: str, status: Status) -> Json:
    """Mark a review comment as `addressed` once you have dealt with it, or open it again."""
    comment = comments.find(use.session, comment_id)
    comments.set_status(use.tree, comment, status)
    return {"comment": comments.as_json(comment)}

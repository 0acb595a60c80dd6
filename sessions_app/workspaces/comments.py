"""Review comments: writing them, and turning them into a message for the agent."""

from collections.abc import Iterable, Sequence
from typing import Any

from django.contrib.auth.models import User

from files.git import changes
from omnigent.core.errors import Conflict, Forbidden, NotFound, Refusal
from omnigent.core.text import Json
from sessions_app import wire
from sessions_app.lifecycle.tree import Tree, write
from sessions_app.models import Comment, Session
from sessions_app.workspaces import folders

MAX_COMMENTS = 5000


def add(tree: Tree, session: Session, author: str, **fields: Any) -> Comment:
    """`fields` are the path, body, range and anchor. The file need not exist."""
    if session.comments.count() >= MAX_COMMENTS:
        raise Conflict(f"A session holds at most {MAX_COMMENTS} comments; delete some first.")
    tree.change(session, commented=True)
    return Comment.objects.create(session=session, created_by=author, **fields)


def remember_file(session: Session, user: User, path: str) -> str | None:
    """Store the file that a new comment is about, so that the comment can follow its line."""
    try:
        return changes.remember(folders.workspace_for_user(session, user), path)
    except Refusal:
        return None


def listed(session: Session, path: str | None = None, status: str | None = None) -> list[Comment]:
    wanted = {key: value for key, value in {"path": path, "status": status}.items() if value}
    return list(session.comments.filter(**wanted).order_by("created_at", "id"))


def find(session: Session, comment_id: str) -> Comment:
    comment = session.comments.filter(id=comment_id).first()
    if comment is None:
        raise NotFound(f"Comment {comment_id} not found.")
    return comment


def set_status(tree: Tree, comment: Comment, status: str) -> None:
    write(comment, status=status, updated_at=tree.now)


def edit(tree: Tree, comment: Comment, by: str, body: str) -> None:
    _require_author(comment, by, "edit")
    write(comment, body=body, updated_at=tree.now)


def remove(tree: Tree, comment: Comment, by: str) -> None:
    _require_author(comment, by, "delete")
    comment.delete()
    session = tree.session(comment.session_id)
    tree.change(session, commented=session.comments.exists())


def _require_author(comment: Comment, by: str, verb: str) -> None:
    if comment.created_by != by:
        raise Forbidden(f"Only its author may {verb} a comment.")


def send(tree: Tree, session: Session, ids: Sequence[str], instruction: str | None = None) -> str:
    """Mark the comments as addressed and return a message for the agent. No turn starts."""
    chosen = session.comments.filter(id__in=ids).order_by("path", "start_index", "id")
    if missing := set(ids) - {comment.id for comment in chosen}:
        raise NotFound(f"Comment {min(missing)} not found.")
    text = as_request(chosen, instruction)
    chosen.update(status=Comment.Status.ADDRESSED, updated_at=tree.now)
    return text


def as_request(chosen: Iterable[Comment], instruction: str | None = None) -> str:
    paragraphs = ["Please address these review comments.", instruction, *map(_quoted, chosen)]
    return "\n\n".join(filter(None, paragraphs))


def _quoted(comment: Comment) -> str:
    anchor = [f"> {line}" for line in (comment.anchor_content or "").splitlines()]
    place = f"{comment.path}, characters {comment.start_index} to {comment.end_index}:"
    return "\n".join([place, *anchor, comment.body])


def as_json(comment: Comment) -> Json:
    return {
        "id": comment.id,
        "conversation_id": comment.session_id,
        "path": comment.path,
        "body": comment.body,
        "start_index": comment.start_index,
        "end_index": comment.end_index,
        "anchor_content": comment.anchor_content,
        "status": comment.status,
        "created_by": comment.created_by,
        "created_at": wire.seconds(comment.created_at),
        "updated_at": wire.seconds(comment.updated_at),
    }

"""Routes for a session's review comments."""

from rest_framework import serializers

from omnigent.core.errors import Invalid
from omnigent.core.text import Json
from sessions_app.accounts.access import Level
from sessions_app.api.parsing import InputSerializer, Text, optional_text
from sessions_app.api.routing import SESSION, ApiRequest, Router
from sessions_app.lifecycle.transactions import locked
from sessions_app.models import Comment, Session
from sessions_app.wire import answers
from sessions_app.wire.answers import Answer, Deleted
from sessions_app.workspaces import comments

router = Router("Sharing and comments")


MAX_TEXT = 100_000


class NewComment(InputSerializer):
    path = Text(4096)
    body = Text(MAX_TEXT)
    start_index = serializers.IntegerField(min_value=0, max_value=2**53)
    end_index = serializers.IntegerField(min_value=0, max_value=2**53)
    anchor_content = optional_text(MAX_TEXT)

    def validate(self, attrs: Json) -> Json:
        if attrs["end_index"] < attrs["start_index"]:
            raise serializers.ValidationError({"end_index": "Must not be less than start_index."})
        return attrs


class CommentQuery(InputSerializer):
    path = Text(4096, required=False)


class CommentChange(InputSerializer):
    status = Text(required=False, allow_null=True, help_text="`draft` or `addressed`.")
    body = Text(MAX_TEXT, required=False, allow_null=True)


class Sending(InputSerializer):
    comment_ids = serializers.ListField(child=Text(), max_length=comments.MAX_COMMENTS)
    instruction = optional_text(MAX_TEXT)


class SentComments(Answer):
    formatted_message: str
    sent_comment_ids: list[str]


@router.route(
    "GET", f"{SESSION}/comments", Level.READ, query=CommentQuery, answer=list[answers.Comment]
)
def list_comments(request: ApiRequest, session: Session) -> list[Json]:
    """List review comments."""
    found = comments.listed(session, **request.validated_query)
    return [comments.as_json(comment) for comment in found]


@router.route("POST", f"{SESSION}/comments", Level.EDIT, body=NewComment, answer=answers.Comment)
def add_comment(request: ApiRequest, session: Session) -> Json:
    """Add a comment."""
    body = request.validated_data
    body["content_id"] = comments.remember_file(session, request.user, body["path"])
    with locked(session.root_id) as tree:
        comment = comments.add(tree, tree.session(session.id), request.user.username, **body)
    return comments.as_json(comment)


@router.route(
    "PATCH",
    f"{SESSION}/comments/<comment_id>",
    Level.EDIT,
    body=CommentChange,
    answer=answers.Comment,
)
def update_comment(request: ApiRequest, session: Session, comment_id: str) -> Json:
    """Change a comment."""
    given = request.data  # Read from the network before the lock is taken.
    with locked(session.root_id) as tree:
        comment = comments.find(session, comment_id)
        change = CommentChange.read(given)
        if body := change.get("body"):
            comments.edit(tree, comment, request.user.username, body)
        if status := change.get("status"):
            if status not in Comment.Status.values:
                raise Invalid("status must be `draft` or `addressed`.")
            comments.set_status(tree, comment, status)
    return comments.as_json(comment)


@router.route("DELETE", f"{SESSION}/comments/<comment_id>", Level.EDIT, answer=Deleted)
def delete_comment(request: ApiRequest, session: Session, comment_id: str) -> Json:
    """Delete a comment."""
    with locked(session.root_id) as tree:
        comments.remove(tree, comments.find(session, comment_id), request.user.username)
    return {"deleted": True}


@router.route("POST", f"{SESSION}/comments/send", Level.EDIT, body=Sending, answer=SentComments)
def send_comments(request: ApiRequest, session: Session) -> Json:
    """Format comments as a message."""
    body = request.validated_data
    ids = list(dict.fromkeys(body["comment_ids"]))
    with locked(session.root_id) as tree:
        text = comments.send(tree, session, ids, body.get("instruction"))
    return {"formatted_message": text, "sent_comment_ids": ids}

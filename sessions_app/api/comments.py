"""Routes for a session's review comments."""

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from omnigent.core.errors import Invalid
from omnigent.core.text import Json
from sessions_app.access import Level
from sessions_app.api.base import View
from sessions_app.api.parsing import Shape, Text, optional_text
from sessions_app.lifecycle import comments
from sessions_app.lifecycle.tree import locked
from sessions_app.models import Comment

MAX_TEXT = 100_000


class NewComment(Shape):
    path = Text(4096)
    body = Text(MAX_TEXT)
    start_index = serializers.IntegerField(min_value=0, max_value=2**53)
    end_index = serializers.IntegerField(min_value=0, max_value=2**53)
    anchor_content = optional_text(MAX_TEXT)

    def validate(self, attrs: Json) -> Json:
        if attrs["end_index"] < attrs["start_index"]:
            raise serializers.ValidationError({"end_index": "Must not be less than start_index."})
        return attrs


class CommentQuery(Shape):
    path = Text(4096, required=False)


class CommentChange(Shape):
    status = Text(required=False, allow_null=True, help_text="`draft` or `addressed`.")
    body = Text(MAX_TEXT, required=False, allow_null=True)


class Sending(Shape):
    comment_ids = serializers.ListField(child=Text(), max_length=comments.MAX_COMMENTS)
    instruction = optional_text(MAX_TEXT)


class Comments(View):
    def get(self, request: Request, session_id: str) -> Response:
        found = comments.listed(self.session(), **CommentQuery.read(request.query_params, "query"))
        return Response([comments.as_json(comment) for comment in found])

    def post(self, request: Request, session_id: str) -> Response:
        root_id, body = self.session(Level.EDIT).root_id, NewComment.read(request.data)
        with locked(root_id) as tree:
            comment = comments.add(tree, tree.session(session_id), self.user.username, **body)
        return Response(comments.as_json(comment))


class CommentDetail(View):
    def patch(self, request: Request, session_id: str, comment_id: str) -> Response:
        session, given = self.session(Level.EDIT), request.data
        with locked(session.root_id) as tree:
            comment = comments.find(session, comment_id)
            change = CommentChange.read(given)
            if body := change.get("body"):
                comments.edit(tree, comment, self.user.username, body)
            if status := change.get("status"):
                if status not in Comment.Status.values:
                    raise Invalid("status must be `draft` or `addressed`.")
                comments.set_status(tree, comment, status)
        return Response(comments.as_json(comment))

    def delete(self, request: Request, session_id: str, comment_id: str) -> Response:
        session = self.session(Level.EDIT)
        with locked(session.root_id) as tree:
            comments.remove(tree, comments.find(session, comment_id), self.user.username)
        return Response({"deleted": True})


class SendComments(View):
    def post(self, request: Request, session_id: str) -> Response:
        session, body = self.session(Level.EDIT), Sending.read(request.data)
        ids = list(dict.fromkeys(body["comment_ids"]))
        with locked(session.root_id) as tree:
            text = comments.send(tree, session, ids, body.get("instruction"))
        return Response({"formatted_message": text, "sent_comment_ids": ids})

"""Routes for approvals and questions."""

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from sessions_app.access import Level
from sessions_app.api.base import View
from sessions_app.api.parsing import Shape
from sessions_app.lifecycle import elicitations, verdicts
from sessions_app.lifecycle.tree import locked


class Verdict(Shape):
    action = serializers.ChoiceField(["accept", "decline", "cancel"])
    content = serializers.JSONField(default=None, allow_null=True)


class ElicitationDetail(View):
    def get(self, request: Request, session_id: str, elicitation_id: str) -> Response:
        for asked in elicitations.pending_for(self.session()):
            if asked.id == elicitation_id:
                return Response({"status": "pending", "message": asked.message, **asked.params})
        return Response({"status": "resolved"})


class Resolve(View):
    def post(self, request: Request, session_id: str, elicitation_id: str) -> Response:
        session = self.session(Level.EDIT)
        verdict = Verdict.read(request.data)
        with locked(session.root_id) as tree:
            verdicts.resolve(tree, session, elicitation_id, by=self.user.username, **verdict)
        return Response({"queued": False}, status=202)

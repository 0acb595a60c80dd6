"""Routes that share a session."""

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from omnigent.core.text import Json
from sessions_app.access import Level
from sessions_app.api.base import View
from sessions_app.api.parsing import Shape, Text
from sessions_app.lifecycle import shares
from sessions_app.lifecycle.tree import locked
from sessions_app.models import Session


class Permission(Shape):
    user_id = Text()
    level = serializers.IntegerField(min_value=Level.READ, max_value=Level.MANAGE)


def _permission(session: Session, name: str, level: int) -> Json:
    return {"user_id": name, "conversation_id": session.id, "level": level}


class Permissions(View):
    def get(self, request: Request, session_id: str) -> Response:
        session = self.session(Level.MANAGE)
        found = [_permission(session, *each) for each in shares.levels(session).items()]
        return Response({"permissions": found, "next_cursor": None})

    def put(self, request: Request, session_id: str) -> Response:
        session = self.session(Level.MANAGE)
        body = Permission.read(request.data)
        with locked(session.root_id) as tree:
            shares.grant(tree, session, self.user, body["user_id"], Level(body["level"]))
        return Response(_permission(session, body["user_id"], body["level"]))


class PermissionDetail(View):
    def delete(self, request: Request, session_id: str, user_id: str) -> Response:
        session = self.session(Level.MANAGE)
        with locked(session.root_id) as tree:
            shares.revoke(tree, session, self.user, user_id)
        return Response(status=204)


class Owner(View):
    def get(self, request: Request, session_id: str) -> Response:
        return Response({"owner": self.session().owner.username})

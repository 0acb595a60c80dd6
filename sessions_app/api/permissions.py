"""Routes that share a session."""

from rest_framework import serializers

from omnigent.core.text import Json
from sessions_app.accounts import shares
from sessions_app.accounts.access import Level
from sessions_app.api.parsing import InputSerializer, Text
from sessions_app.api.routing import SESSION, ApiRequest, Router
from sessions_app.lifecycle.transactions import locked
from sessions_app.models import Session
from sessions_app.wire.answers import Answer

router = Router("Sharing and comments")


class Grant(InputSerializer):
    user_id = Text()
    level = serializers.IntegerField(min_value=Level.READ, max_value=Level.MANAGE)

    class Meta:
        ref_name = "Permission"  # Its name in the OpenAPI document.


class Permission(Answer):
    user_id: str
    conversation_id: str
    level: int


class Permissions(Answer):
    permissions: list[Permission]
    next_cursor: None


class Owner(Answer):
    owner: str


def _permission(session: Session, name: str, level: int) -> Json:
    return {"user_id": name, "conversation_id": session.id, "level": level}


@router.route("GET", f"{SESSION}/permissions", Level.MANAGE, answer=Permissions)
def list_permissions(request: ApiRequest, session: Session) -> Json:
    """List who has access."""
    found = [_permission(session, *each) for each in shares.levels(session).items()]
    return {"permissions": found, "next_cursor": None}


@router.route("PUT", f"{SESSION}/permissions", Level.MANAGE, body=Grant, answer=Permission)
def grant_permission(request: ApiRequest, session: Session) -> Json:
    """Grant access."""
    body = request.validated_data
    with locked(session.root_id) as tree:
        shares.grant(tree, session, request.user, body["user_id"], Level(body["level"]))
    return _permission(session, body["user_id"], body["level"])


@router.route("DELETE", f"{SESSION}/permissions/<user_id>", Level.MANAGE, answer=None, status=204)
def revoke_permission(request: ApiRequest, session: Session, user_id: str) -> None:
    """Revoke access."""
    with locked(session.root_id) as tree:
        shares.revoke(tree, session, request.user, user_id)


@router.route("GET", f"{SESSION}/owner", Level.READ, answer=Owner)
def get_owner(request: ApiRequest, session: Session) -> Json:
    """Read the owner's name."""
    return {"owner": session.owner.username}

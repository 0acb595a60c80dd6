"""Routes for a user's secrets. No route returns a value."""

from typing import Literal

from rest_framework import serializers

from omnigent.core.text import Json
from sessions_app import models, wire
from sessions_app.api.parsing import StrictSerializer, Text
from sessions_app.api.routing import Access, ApiRequest, Router
from sessions_app.providers import secrets
from sessions_app.wire.answers import Answer, Deleted, List

router = Router("Secrets")


class SecretValue(StrictSerializer):
    value = Text(secrets.MAX_LENGTH)
    hosts = serializers.ListField(child=Text(255), required=False, max_length=secrets.MAX_HOSTS)


class Secret(Answer):
    object: Literal["secret"]
    name: str
    hosts: list[str]
    updated_at: int


def _secret_object(secret: models.Secret) -> Json:
    updated_at = wire.seconds(secret.updated_at)
    return {
        "object": "secret",
        "name": secret.name,
        "hosts": secret.hosts,
        "updated_at": updated_at,
    }


@router.route("GET", "/v1/secrets", Access.USER, answer=List[Secret])
def list_secrets(request: ApiRequest) -> Json:
    """List your secrets, without their values."""
    found = secrets.of(request.user)
    return {"object": "list", "data": list(map(_secret_object, found))}


@router.route("PUT", "/v1/secrets/<name>", Access.USER, body=SecretValue, answer=Secret)
def put_secret(request: ApiRequest, name: str) -> Json:
    """Store a secret. With `hosts`, it is sent only to those."""
    return _secret_object(secrets.put(request.user, name, **request.validated_data))


@router.route("DELETE", "/v1/secrets/<name>", Access.USER, answer=Deleted)
def delete_secret(request: ApiRequest, name: str) -> Json:
    """Delete a secret."""
    secrets.delete(request.user, name)
    return {"deleted": True}

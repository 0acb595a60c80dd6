"""Routes for model providers."""

from typing import Literal

from django.contrib.auth.models import User
from pydantic import Field
from rest_framework import serializers

from omnigent.core.text import Json
from sessions_app import models, wire
from sessions_app.agents.spec import Price
from sessions_app.api.parsing import StrictSerializer, Text, optional_text
from sessions_app.api.routing import Access, ApiRequest, Router
from sessions_app.providers import editing, resolution
from sessions_app.wire.answers import Answer, Deleted, List

router = Router("Providers")

PROVIDER = "/v1/providers/<name>"


def _limit() -> serializers.IntegerField:
    return serializers.IntegerField(
        min_value=1, max_value=editing.MAX_RATE_LIMIT, required=False, allow_null=True
    )


class ProviderChange(StrictSerializer):
    api = serializers.ChoiceField(models.Provider.Api.values, required=False)
    base_url = optional_text(2000)
    api_key = optional_text(8192)
    default_model = optional_text()
    prices = serializers.DictField(required=False, allow_null=True)
    allowed_users = serializers.ListField(child=Text(150), required=False, allow_null=True)
    max_concurrency = _limit()
    requests_per_minute = _limit()
    tokens_per_minute = _limit()


class NewProvider(ProviderChange):
    name = Text()
    api = serializers.ChoiceField(models.Provider.Api.values)
    private = serializers.BooleanField(required=False)


class ProviderTest(StrictSerializer):
    model = optional_text()


class Provider(Answer):
    object: Literal["provider"]
    name: str
    private: bool
    from_environment: bool
    api: Literal["responses", "chat_completions", "anthropic"] | None
    has_api_key: bool
    default_model: str | None
    prices: dict[str, Price]
    max_concurrency: int | None
    requests_per_minute: int | None
    tokens_per_minute: int | None
    paused_until: int | None
    base_url: str | None = Field(None, description="Only for a user who may change the provider.")
    allowed_users: list[str] | None = Field(None, description="The same. Null means everyone.")


class ProviderTestResult(Answer):
    ok: bool
    model: str
    message: str
    code: str | None


def _provider_object(provider: models.Provider, user: User) -> Json:
    paused_until = provider.paused_until if provider.is_paused else None
    shown = {
        "object": "provider",
        "name": provider.name,
        "private": provider.owner_id is not None,
        "from_environment": provider.from_environment,
        "api": resolution.api_of(provider),
        "has_api_key": editing.has_key(provider),
        "default_model": provider.default_model,
        "prices": provider.prices,
        **{limit: getattr(provider, limit) for limit in provider.LIMITS},
        "paused_until": paused_until and wire.seconds(paused_until),
    }
    if editing.controls(user, provider):
        shown |= {"base_url": provider.base_url, "allowed_users": editing.allowed_names(provider)}
    return shown


@router.route("GET", "/v1/providers", Access.USER, answer=List[Provider])
def list_providers(request: ApiRequest) -> Json:
    """List the providers that you may use."""
    found = editing.visible_to(request.user)
    return {"object": "list", "data": [_provider_object(each, request.user) for each in found]}


@router.route(
    "POST",
    "/v1/providers",
    Access.USER,
    body=NewProvider,
    answer=Provider,
    status=201,
)
def add_provider(request: ApiRequest) -> Json:
    """Add a provider. An admin's is the server's, unless `private`; anyone else's is private."""
    return _provider_object(editing.create(request.user, **request.validated_data), request.user)


@router.route("GET", PROVIDER, Access.USER, answer=Provider)
def get_provider(request: ApiRequest, name: str) -> Json:
    """Read a provider. Its key is never returned."""
    return _provider_object(editing.find(request.user, name), request.user)


@router.route("PATCH", PROVIDER, Access.USER, body=ProviderChange, answer=Provider)
def update_provider(request: ApiRequest, name: str) -> Json:
    """Change your provider or, as an admin, the server's. A new address needs the key again."""
    provider = editing.update(request.user, name, **request.validated_data)
    return _provider_object(provider, request.user)


@router.route("DELETE", PROVIDER, Access.USER, answer=Deleted)
def delete_provider(request: ApiRequest, name: str) -> Json:
    """Remove your provider or, as an admin, the server's."""
    editing.remove(request.user, name)
    return {"deleted": True}


@router.route(
    "POST",
    f"{PROVIDER}/test",
    Access.USER,
    body=ProviderTest,
    answer=ProviderTestResult,
    idempotency_key=False,
)
def test_provider(request: ApiRequest, name: str) -> Json:
    """Make one small model call through a provider that you may change."""
    return editing.run_test(request.user, name, request.validated_data.get("model"))._asdict()

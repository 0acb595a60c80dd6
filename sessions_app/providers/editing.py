"""Lists, adds, changes, tests and removes providers, for the API and the pages alike."""

import re
import time
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib.auth.models import User
from django.utils.module_loading import import_string
from pydantic import ValidationError

from omnigent.core.db import lock_names, release_connection, write_tx
from omnigent.core.errors import Conflict, Forbidden, Invalid, NotFound, Refusal
from omnigent.core.text import Json
from sessions_app import content
from sessions_app.agents.privileges import is_private
from sessions_app.agents.spec import Executor, Price, Retry
from sessions_app.models import Provider
from sessions_app.providers import environment, rate_limits, resolution

MAX_PROVIDERS = 100  # Of the server, and of each user.
MAX_PRICES = 1000
MAX_RATE_LIMIT = 2_000_000_000
TEST_TIMEOUT_SECONDS = 30
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")


class TestResult(NamedTuple):
    ok: bool
    model: str
    message: str
    code: str | None = None


def visible_to(user: User) -> list[Provider]:
    """The user's own providers, then those of the server that the user may use."""
    return [each.provider for each in resolution.candidates(user.pk, user.pk) if each.is_allowed]


def find(user: User, name: str) -> Provider:
    for provider in visible_to(user):
        if provider.slug == environment.slug(name):
            return provider
    raise NotFound(f"Provider {name[:100]} not found.")


def controls(user: User, provider: Provider) -> bool:
    return user.is_superuser if provider.owner_id is None else provider.owner_id == user.pk


def find_controlled(user: User, name: str) -> Provider:
    if not controls(user, provider := find(user, name)):
        raise Forbidden(f"Only an admin may manage the provider {provider.name}.")
    return provider


def allowed_names(provider: Provider) -> list[str] | None:
    """None means that everyone may use it."""
    if not provider.restricted:
        return None
    return sorted(provider.allowed_users.values_list("username", flat=True))


def has_key(provider: Provider) -> bool:
    if provider.from_environment:
        return bool(environment.variables(provider.slug).api_key)
    return bool(provider.ciphertext)


def create(user: User, name: str, private: bool | None = None, **fields: Any) -> Provider:
    """An admin's provider is the server's unless it is `private`. Anyone else's is private."""
    if private is False and not user.is_superuser:
        raise Forbidden("Only an admin may add a provider for the whole server.")
    if not _NAME.fullmatch(name):
        raise Invalid(
            "A provider's name has up to 64 letters, digits, dots, dashes and underscores, with "
            "no spaces, such as openai or lab-gpu."
        )
    owner = user if private or not user.is_superuser else None
    provider = Provider(owner=owner, name=name, slug=environment.slug(name))
    with write_tx():
        lock_names("providers")
        managed = [each for each in visible_to(user) if controls(user, each)]
        if taken := next((each for each in managed if each.slug == provider.slug), None):
            source = ", from the server's environment" if taken.from_environment else ""
            raise Conflict(f"There is already a provider named {taken.name}{source}.")
        if len(managed) >= MAX_PROVIDERS:
            raise Invalid(f"You can have {MAX_PROVIDERS} providers at most. Remove one first.")
        _save(user, provider, fields)
    return provider


def update(user: User, name: str, **fields: Any) -> Provider:
    with write_tx():
        lock_names("providers")
        provider = find_controlled(user, name)
        if provider.from_environment:
            _check_environment_change(provider, fields)
        elif provider.ciphertext and "api_key" not in fields and _moves(provider, fields):
            # Otherwise whoever may edit a provider could read its key at an address of their own.
            raise Invalid("The address has changed, so enter the API key again.")
        _save(user, provider, fields)
    return provider


def remove(user: User, name: str) -> None:
    with write_tx():
        lock_names("providers")
        provider = find_controlled(user, name)
        if provider.from_environment and (found := environment.variables(provider.slug)).are_set:
            raise Conflict(
                f"{provider.name} comes from {found.prefix}_API_KEY or {found.prefix}_BASE_URL in "
                "the server's environment. Unset those to remove it, or restrict who may use it."
            )
        provider.delete()
        rate_limits.announce_change()


def run_test(user: User, name: str, model: str | None = None) -> TestResult:
    provider = find_controlled(user, name)
    if not (model := model or resolution.usual_model(provider)):
        raise Invalid(f"Name a model to test with, because {provider.name} has no default model.")
    retry = Retry(timeout_per_request_s=TEST_TIMEOUT_SECONDS)
    declared = Executor(harness="openai-agents", model=model, provider=provider.name, retry=retry)
    executor, began = resolution.resolve_for_server(declared, provider), time.monotonic()
    release_connection()
    try:
        import_string(settings.PROVIDER_TEST)(executor, user.pk)
    except Refusal as error:
        return TestResult(False, model, error.message, error.code)
    return TestResult(True, model, f"{model} answered in {time.monotonic() - began:.1f} s.")


def _moves(provider: Provider, fields: Json) -> bool:
    """With no `base_url`, the API decides which vendor gets the key."""
    url = _clean_url(fields.get("base_url", provider.base_url))
    apis = (provider.api, fields.get("api", provider.api))
    changes_vendor = apis.count(Provider.Api.ANTHROPIC) == 1
    return url != provider.base_url or (url is None and changes_vendor)


def _check_environment_change(provider: Provider, fields: Json) -> None:
    if fields.keys() & {"base_url", "api_key"}:
        raise Invalid(f"The address and key of {provider.name} are in the server's environment.")
    is_anthropic = fields.get("api", resolution.api_of(provider)) == Provider.Api.ANTHROPIC
    if provider.slug in environment.VENDOR_URLS and is_anthropic != (provider.slug == "anthropic"):
        raise Invalid(f"The provider {provider.name} cannot use another vendor's API.")


def _save(user: User, provider: Provider, fields: Json) -> None:
    for name in fields.keys() & {"api", *Provider.LIMITS}:
        setattr(provider, name, fields[name])
    if "base_url" in fields:
        provider.base_url = _clean_url(fields["base_url"])
        if provider.base_url and is_private(provider.base_url) and not user.is_superuser:
            raise Forbidden("Only an admin may add a provider at a private address.")
    if "api_key" in fields:
        provider.encrypt(_clean_key(fields["api_key"]))
        provider.paused_until = None
    if not (provider.from_environment or provider.base_url or provider.ciphertext):
        raise Invalid("Give an API key, or the address of a server that needs none.")
    if "prices" in fields:
        provider.prices = _clean_prices(fields["prices"] or {})
    if "default_model" in fields:
        provider.default_model = (fields["default_model"] or "").strip() or None
        if provider.default_model:
            Provider.objects.filter(owner=provider.owner).update(default_model=None)
    provider.save()
    if "allowed_users" in fields:
        _restrict(provider, fields["allowed_users"])
    rate_limits.announce_change()


def _clean_url(url: str | None) -> str | None:
    if not (url := (url or "").strip().rstrip("/")):
        return None
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not url.isprintable() or re.search(r"[\s\\@?#]", url):
        raise Invalid(
            "The address must look like https://host/v1, with no user name, password or query."
        )
    if route := re.search(r"/(chat/completions|responses|messages)$", parts.path):
        raise Invalid(f"Leave {route[0]} off the address: the server adds it.")
    return url


def _clean_key(key: str | None) -> str:
    if not ((key := (key or "").strip()).isascii() and key.isprintable()):
        raise Invalid("The API key must be one line of ASCII text. Copy it again.")
    return key


def _clean_prices(prices: Json) -> Json:
    if len(prices) > MAX_PRICES:
        raise Invalid(f"A provider can have prices for {MAX_PRICES:,} models at most.")
    cleaned = {}
    for model, given in prices.items():
        try:
            price = Price.model_validate(given, extra="forbid")
        except ValidationError as error:
            raise Invalid(content.explain(error, f"prices.{model[:200]}")) from None
        cleaned[model] = price.model_dump(exclude_none=True)
    return cleaned


def _restrict(provider: Provider, names: Sequence[str] | None) -> None:
    if provider.owner_id and names is not None:
        raise Invalid("A private provider is for its owner alone, so it has no allowed_users.")
    users = list(User.objects.filter(username__in=names or ()))
    if unknown := sorted(set(names or ()) - {user.username for user in users}):
        raise Invalid(f"There is no user named {unknown[0][:150]}.")
    provider.restricted = names is not None
    provider.save(update_fields=["restricted"])
    provider.allowed_users.set(users)

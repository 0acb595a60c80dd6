"""Finds the provider, the key and the model that an agent's executor stands for."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from django.contrib.auth.models import User
from django.db.models import Exists, OuterRef, Q, QuerySet

from omnigent.core.errors import Forbidden, NotConfigured
from omnigent.core.prepared import prepared
from sessions_app.agents import billing, ceilings
from sessions_app.agents.executors import DEFAULT, MODEL_LOOPS
from sessions_app.agents.privileges import privileges
from sessions_app.agents.spec import AgentSpec, Executor, Price
from sessions_app.models import Agent, Provider
from sessions_app.models.agents import Definition
from sessions_app.providers import environment, prices, secrets
from sessions_app.providers.environment import VENDOR_APIS, VENDOR_URLS, vendor_of
from sessions_app.providers.resolved import ResolvedExecutor

NOBODY = 0  # No user has this id.
# The default model at a vendor's own address, until someone chooses one.
VENDOR_MODELS = {"openai": "gpt-5.4", "anthropic": "claude-sonnet-4-6"}
_VENDOR_MODEL_NAMES = {
    "openai": re.compile(r"gpt-(?!oss)|chatgpt-|codex-|o\d", re.IGNORECASE),
    "anthropic": re.compile(r"claude-", re.IGNORECASE),
}
_HARNESSES: dict[str | None, dict[str, Any]] = {
    Provider.Api.RESPONSES: {"harness": "openai-agents", "use_responses": True},
    Provider.Api.CHAT_COMPLETIONS: {"harness": "openai-agents", "use_responses": False},
    Provider.Api.ANTHROPIC: {"harness": "anthropic"},
}


class Candidate(NamedTuple):
    provider: Provider
    is_allowed: bool = True  # For the user who asked.
    is_from_admin: bool = True


class DefaultModel(NamedTuple):
    candidate: Candidate
    model: str


class _Unstored(NamedTuple):
    spec: AgentSpec
    uploader_id: int


_GetDefinition = Callable[[], Definition | _Unstored]


def resolve(
    executor: Executor, agent: Agent, user_id: int, version: int | None = None
) -> ResolvedExecutor:
    """Resolve an agent's executor for a session that `user_id` owns.

    Raises `Forbidden` if the user may not use its provider, and another `Refusal` if something
    that it needs is missing.
    """
    resolved = _resolve(executor, agent.owner_id, user_id, lambda: agent.definition(version))
    changes: dict[str, Any] = {
        "max_iterations": ceilings.apply("max_iterations", executor.max_iterations)
    }
    if prices.server_pays(resolved):
        definition = agent.definition(version)
        if not definition.trusted:
            changes |= billing.without_admin_only_keys(resolved)
        elif executor.price and agent.owner_id != user_id:
            covered = set(billing.models_priced_at(executor.price, definition.spec))
            if DEFAULT in covered:
                unchosen = executor.model_copy(update={"model": DEFAULT})
                with suppress(NotConfigured):
                    covered.add(
                        _resolve(unchosen, agent.owner_id, user_id, lambda: definition).model
                    )
            changes["priced_models"] = frozenset(covered - {None} if executor.model else covered)
    return resolved.model_copy(update=changes)


def resolve_own_file(executor: Executor, spec: AgentSpec, user_id: int) -> ResolvedExecutor:
    """Resolve an executor of `spec` as if the user had uploaded it and started a session."""
    return _resolve(executor, user_id, user_id, lambda: _Unstored(spec, user_id))


def _resolve(
    executor: Executor, owner_id: int | None, user_id: int, definition: _GetDefinition
) -> ResolvedExecutor:
    resolved = ResolvedExecutor.model_construct(**vars(executor), key_owner_id=owner_id)
    if executor.harness == "scripted":
        return resolved
    if executor.harness == DEFAULT:
        return _with_default_model(resolved, owner_id, user_id, definition)
    if executor.api_key or executor.base_url:
        return _with_own_credentials(resolved, definition().uploader_id, user_id)
    if executor.provider:
        return _with_provider(resolved, _find(executor.provider, user_id, owner_id))
    if vendor := vendor_of(executor):
        return _with_provider(resolved, _find(vendor, user_id, owner_id))
    for candidate in candidates(user_id, None):  # An ACP agent can call either vendor.
        if candidate.provider.slug in VENDOR_URLS and candidate.provider.from_environment:
            _require_access(candidate)
    return resolved.model_copy(update={"key_owner_id": None})


def resolve_for_server(executor: Executor, provider: Provider | None = None) -> ResolvedExecutor:
    """Resolve a call that the server makes itself, which no restriction applies to."""
    provider = provider or _find(vendor_of(executor) or "", NOBODY, None).provider
    is_from_admin = provider.owner is None or provider.owner.is_superuser
    resolved = ResolvedExecutor.model_construct(**vars(executor))
    return _with_provider(resolved, Candidate(provider, True, is_from_admin))


@prepared
def _rows(user_id: int, owner_id: int, *slug: str) -> QuerySet[Provider, Any]:
    rows = Provider.objects.filter(Q(owner=None) | Q(owner_id=owner_id))
    admins = User.objects.filter(is_superuser=True)
    grants = Provider.allowed_users.through.objects.filter(provider=OuterRef("pk"), user_id=user_id)
    checks = {
        "is_granted": Exists(grants),
        "is_admin": Exists(admins.filter(id=user_id)),
        "is_from_admin": Exists(admins.filter(id=OuterRef("owner_id"))),
    }
    columns = [field.attname for field in Provider._meta.concrete_fields]
    found = rows.filter(slug=slug[0]) if slug else rows
    return found.annotate(**checks).order_by("id").values(*columns, *checks)


def candidates(user_id: int, owner_id: int | None, *slug: str) -> list[Candidate]:
    """The private providers of `owner_id`, then the server's. `slug` filters them by name."""
    found = []
    for row in _rows(user_id, owner_id or NOBODY, *slug):
        is_granted, is_admin, by_admin = map(row.pop, ("is_granted", "is_admin", "is_from_admin"))
        provider = Provider(**row)
        provider._state.adding = False
        is_allowed = not provider.restricted or is_granted or is_admin
        found.append(Candidate(provider, is_allowed, by_admin or provider.owner_id is None))
    stored = {each.provider.slug for each in found if each.provider.owner_id is None}
    unsaved = [name for name in slug or environment.slugs() if name not in stored]
    found += [Candidate(environment.unsaved_provider(name)) for name in unsaved]
    return sorted(found, key=lambda each: each.provider.owner_id is None)


def default_model(user_id: int, owner_id: int | None) -> DefaultModel | None:
    """The model that `harness: default` means for a user, who may also use those of `owner_id`."""
    return next(_default_models([e for e in candidates(user_id, owner_id) if e.is_allowed]), None)


def _default_models(among: list[Candidate]) -> Iterator[DefaultModel]:
    """Those that someone has chosen, and then the vendors' usual ones."""
    for each in among:
        if each.provider.default_model:
            yield DefaultModel(each, each.provider.default_model)
    for each in among:
        if vendor := _vendor_at(each.provider):
            yield DefaultModel(each, VENDOR_MODELS[vendor])


def provider_for(model: str, among: list[Candidate]) -> DefaultModel:
    """The provider that is most likely to have a model."""
    vendor, ranked = _vendor_of_model(model), []
    for each in among:
        provider, at = each.provider, _vendor_at(each.provider)
        is_set = not provider.from_environment or environment.variables(provider.slug).are_set
        is_listed = model == provider.default_model or model in provider.prices
        # One vendor's own address never has the other's models.
        if is_set and (is_listed or not (at and vendor) or at == vendor):
            is_vendors = bool(vendor) and vendor in (at, provider.slug)
            is_anthropic = api_of(provider) == Provider.Api.ANTHROPIC
            is_default = bool(provider.default_model)
            ranked.append(((is_listed, is_vendors, not at, is_default, not is_anthropic), each))
    if not ranked:
        variables = f"{vendor.upper()}_API_KEY" if vendor else "OPENAI_BASE_URL and OPENAI_API_KEY"
        raise NotConfigured(
            f"No provider that you may use has the model {model}. Set {variables} for the server, "
            "or add a provider on the Providers page."
        )
    return DefaultModel(max(ranked, key=lambda pair: pair[0])[1], model)


def _vendor_of_model(model: str) -> str | None:
    return next((vendor for vendor, name in _VENDOR_MODEL_NAMES.items() if name.match(model)), None)


def usual_model(provider: Provider) -> str | None:
    return next((each.model for each in _default_models([Candidate(provider)])), None)


def api_of(provider: Provider) -> str | None:
    """None for a named provider from the environment, until an admin sets it."""
    return provider.api or VENDOR_APIS.get(provider.slug)


def _vendor_at(provider: Provider) -> str | None:
    """The vendor, if the provider is known to be at that vendor's own address."""
    if (api := api_of(provider)) is None:
        return None
    vendor, url = "anthropic" if api == Provider.Api.ANTHROPIC else "openai", provider.base_url
    if provider.from_environment:
        if not (variables := environment.variables(provider.slug)).are_set:
            return None
        url = variables.base_url
    is_own = not url or environment.normalize_url(url, vendor) == VENDOR_URLS[vendor]
    return vendor if is_own else None


def _find(name: str, user_id: int, owner_id: int | None) -> Candidate:
    return candidates(user_id, owner_id, environment.slug(name))[0]


def _require_access(candidate: Candidate) -> None:
    if not candidate.is_allowed:
        raise Forbidden(
            f"You may not use the provider {candidate.provider.name}. Ask an admin for access, or "
            "add a provider with your own key on the Providers page.",
            code="provider_not_allowed",
        )


def _with_default_model(
    executor: ResolvedExecutor, owner_id: int | None, user_id: int, definition: _GetDefinition
) -> ResolvedExecutor:
    model = named = None if executor.model == DEFAULT else executor.model
    if executor.provider:
        candidate = _find(executor.provider, user_id, owner_id)
        model = named or usual_model(candidate.provider)
    else:
        # Whoever runs the model decides what the tools do, so it is not a user's for a
        # privileged agent that an admin installed.
        may_be_users = owner_id or not privileges(definition().spec)
        among = candidates(user_id, (owner_id or user_id) if may_be_users else None)
        among = [each for each in among if each.is_allowed]
        found = provider_for(named, among) if named else next(_default_models(among), None)
        if found is None:
            raise NotConfigured(
                "There is no default model that you may use. Name a model, add a provider with a "
                "default model on the Providers page, or ask an admin for access to one."
            )
        candidate, model = found
    provider = candidate.provider
    if model is None:
        raise NotConfigured(f"The provider {provider.name} has no default model. Name a model.")
    api = api_of(provider) or Provider.Api.RESPONSES
    is_known = provider.api or model == provider.default_model or _vendor_at(provider)
    if api == Provider.Api.RESPONSES and not is_known and _vendor_of_model(model) != "openai":
        api = Provider.Api.CHAT_COMPLETIONS  # The one API that every compatible server has.
    changes = {
        **_HARNESSES[api],
        "model": model,
        "provider": provider.name,
        "has_web_search": bool(_vendor_at(provider)) and api != Provider.Api.CHAT_COMPLETIONS,
    }
    cleared = executor.model_copy(update=changes | {"api_key": None, "base_url": None})
    return _with_provider(cleared, candidate)


def _with_own_credentials(
    executor: ResolvedExecutor, uploader_id: int | None, user_id: int
) -> ResolvedExecutor:
    """An agent file's own key or address can still lead to a provider from the environment."""
    url = executor.base_url
    vendors = [vendor] if (vendor := vendor_of(executor)) else list(VENDOR_URLS)
    for name in vendors:
        variables = environment.of_vendor(name)
        servers_url = environment.normalize_url(variables.base_url or VENDOR_URLS[name], name)
        if executor.base_url and environment.normalize_url(executor.base_url, name) != servers_url:
            continue
        url = servers_url if vendor else url
        if not executor.api_key or variables.base_url:
            candidate = _find(name, user_id, None)
            _require_access(candidate)
            if not (executor.api_key and variables.api_key):  # The server pays, or needs no key.
                executor = executor.model_copy(update=_settings_of(candidate.provider))
    key = secrets.fill(uploader_id, {"key": executor.api_key or ""}, url)[0]["key"]
    return executor.model_copy(update={"api_key": key or None})


def _with_provider(executor: ResolvedExecutor, candidate: Candidate) -> ResolvedExecutor:
    _require_access(candidate)
    provider = candidate.provider
    changes = _settings_of(provider)
    if provider.api and executor.harness in MODEL_LOOPS:
        changes |= _HARNESSES[provider.api]
    if not provider.from_environment:
        vendor = "anthropic" if provider.api == Provider.Api.ANTHROPIC else "openai"
        changes |= {
            "provider": provider.name,
            "base_url": provider.base_url or VENDOR_URLS[vendor],
            "api_key": provider.decrypt() or None,
            "is_stored": True,
            "may_be_private": candidate.is_from_admin,
        }
    elif provider.slug not in VENDOR_URLS:
        changes["provider"] = executor.provider or provider.name
    elif executor.provider and environment.variables(provider.slug).prefix == provider.slug.upper():
        changes["provider"] = None  # `name: openai` means OPENAI_API_KEY, at that vendor's API.
        if executor.harness in MODEL_LOOPS and vendor_of(executor) != provider.slug:
            changes |= _HARNESSES[api_of(provider)]
        elif vendor_of(executor) != provider.slug:
            raise NotConfigured(f"{executor.harness} cannot use the provider {provider}.")
    return executor.model_copy(update=changes)


def _settings_of(provider: Provider) -> dict[str, Any]:
    return {
        "provider_name": provider.name,
        "provider_id": None if provider._state.adding else provider.id,
        "key_owner_id": provider.owner_id,
        "prices": {model: Price(**price) for model, price in provider.prices.items()},
        "is_rate_limited": provider.is_limited,
    }

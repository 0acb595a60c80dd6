"""The pages that list, add, test, change and remove model providers."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from omnigent.core.db import lock_names, write_tx
from omnigent.core.errors import Invalid
from omnigent.core.text import Json
from sessions_app.models import Provider
from sessions_app.providers import editing, environment, rate_limits, resolution
from sessions_app.web import actions
from sessions_app.web.base import PageRequest, page


def _limit(label: str) -> forms.IntegerField:
    widget = forms.NumberInput({"placeholder": "No limit"})
    return forms.IntegerField(
        label=label, min_value=1, max_value=editing.MAX_RATE_LIMIT, required=False, widget=widget
    )


def _dollars(label: str, *, required: bool = True) -> forms.FloatField:
    return forms.FloatField(label=label, min_value=0, required=required)


class ConnectionForm(forms.Form):
    api = forms.ChoiceField(
        label="API",
        choices=Provider.Api,
        help_text="Ollama, vLLM, llama.cpp and most gateways use Chat Completions.",
    )
    base_url = forms.CharField(
        label="Address",
        max_length=2000,
        required=False,
        widget=forms.TextInput({"placeholder": "https://host/v1", "inputmode": "url"}),
        help_text="Leave it empty for OpenAI or Anthropic.",
    )
    api_key = forms.CharField(
        label="API key",
        max_length=8192,
        required=False,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text="It is stored encrypted, and never shown again.",
    )
    default_model = forms.CharField(
        max_length=200,
        required=False,
        help_text="The assistant and the ready-made teams run on it. It replaces the default model "
        "of any other provider with the same owner.",
    )


class NewProviderForm(ConnectionForm):
    name = forms.CharField(
        max_length=64,
        widget=forms.TextInput({"autocomplete": "off"}),
        help_text="Name it openai or anthropic to serve agent files that name no provider.",
    )
    private = forms.BooleanField(required=False)
    field_order = ["name"]


class SettingsForm(ConnectionForm):
    restricted = forms.BooleanField(required=False)
    allowed_users = forms.CharField(
        label="Users",
        required=False,
        widget=forms.Textarea({"rows": 3}),
        help_text="User names, on separate lines or with commas between them.",
    )
    max_concurrency = _limit("Calls at once")
    requests_per_minute = _limit("Requests a minute")
    tokens_per_minute = _limit("Tokens a minute")

    def __init__(self, provider: Provider, data: Any = None) -> None:
        super().__init__(data, initial=_shown_settings(provider))
        if provider.from_environment:
            del self.fields["base_url"], self.fields["api_key"]
        elif provider.ciphertext:
            self.fields["api_key"].help_text = "Leave it empty to keep the stored key."
        if not self.initial["api"]:
            choices = [("", "As each agent file says"), *Provider.Api.choices]
            self.fields["api"] = forms.ChoiceField(label="API", choices=choices, required=False)


class PriceForm(forms.Form):
    model = forms.CharField(max_length=200)
    input = _dollars("Input")
    output = _dollars("Output")
    cache_read = _dollars("Cache read", required=False)
    cache_write = _dollars("Cache write", required=False)


@page
def index(request: PageRequest) -> HttpResponse:
    user = request.user
    if request.method == "POST":
        fields = _validated(NewProviderForm(request.POST))
        fields["private"] = fields["private"] or None
        provider = editing.create(user, **fields)
        messages.success(request, f"{provider.name} is added. Test it to see that it answers.")
        return redirect("provider", provider.name)
    providers = editing.visible_to(user)
    own = {each.slug for each in providers if each.owner_id}
    rows = [
        {
            "provider": each,
            "api": dict(Provider.Api.choices).get(resolution.api_of(each) or ""),
            "limits": rate_limits.describe_limits(each),
            "is_overridden": each.owner_id is None and each.slug in own,
            "controls": editing.controls(user, each),
        }
        for each in providers
    ]
    default = resolution.default_model(user.pk, user.pk)
    context = {"rows": rows, "default": default, "form": NewProviderForm()}
    return render(request, "providers/index.html", context)


@page
def detail(request: PageRequest, name: str) -> HttpResponse:
    if request.method == "POST":
        return _save(request, name)
    provider = editing.find_controlled(request.user, name)
    context = {
        "provider": provider,
        "form": SettingsForm(provider),
        "price_form": PriceForm(auto_id="price-%s"),
        "prices": sorted(provider.prices.items()),
        "variables": provider.from_environment and environment.variables(provider.slug).prefix,
        "usual_model": resolution.usual_model(provider),
        "default": resolution.default_model(request.user.pk, request.user.pk),
    }
    return render(request, "providers/detail.html", context)


def _save(request: PageRequest, name: str) -> HttpResponse:
    with _locked(request, name) as provider:
        message = (
            f"{provider.name} has been changed since you opened this page. "
            "Check the settings, and save again."
        )
        actions.require_unchanged(request, _shown_settings(provider), message=message)
        fields = _validated(SettingsForm(provider, request.POST))
        names = list(filter(None, map(str.strip, re.split("[,\n]", fields["allowed_users"]))))
        if not (restricted := fields.pop("restricted")) and names and not provider.restricted:
            raise Invalid('To keep others out, choose "Only admins and these users".')
        fields["allowed_users"] = names if restricted else None
        kept = {key for key in ("api", "api_key") if not fields.get(key)}
        editing.update(request.user, name, **{key: fields[key] for key in fields.keys() - kept})
    return actions.done("Saved.")


@page
@require_POST
def test(request: PageRequest, name: str) -> HttpResponse:
    result = editing.run_test(request.user, name, request.POST.get("model", "").strip()[:200])
    return render(request, "providers/test_result.html", {"result": result})


@page
@require_POST
def set_price(request: PageRequest, name: str) -> HttpResponse:
    price = _validated(PriceForm(request.POST))
    model = price.pop("model")
    with _locked(request, name) as provider:
        editing.update(request.user, name, prices=provider.prices | {model: price})
    return actions.done(f"The price of {model} is saved.")


@page
@require_POST
def remove_price(request: PageRequest, name: str) -> HttpResponse:
    model = request.POST.get("model", "")
    with _locked(request, name) as provider:
        if (price := provider.prices.pop(model, None)) is None:
            return actions.done()
        editing.update(request.user, name, prices=provider.prices)
    undo = reverse("set-price", args=[provider.name])
    return actions.done(f"The price of {model} is removed.", undo, model=model, **price)


@page
@require_POST
def remove(request: PageRequest, name: str) -> HttpResponse:
    editing.remove(request.user, name)
    messages.success(request, f"{name} is removed.")
    return redirect("providers")


@contextmanager
def _locked(request: PageRequest, name: str) -> Iterator[Provider]:
    with write_tx():
        lock_names("providers")
        yield editing.find_controlled(request.user, name)


def _shown_settings(provider: Provider) -> Json:
    stored = ("base_url", "default_model", "restricted", *Provider.LIMITS)
    return {name: getattr(provider, name) for name in stored} | {
        "api": resolution.api_of(provider),
        "allowed_users": "\n".join(editing.allowed_names(provider) or ()),
    }


def _validated(form: forms.Form) -> Json:
    """Refuses instead of rendering the form again, which would drop the key that was typed."""
    if not form.is_valid():
        raise Invalid(" ".join(f"{each.label}: {each.errors[0]}" for each in form if each.errors))
    return form.cleaned_data

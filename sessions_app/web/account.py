"""Account: the user's password and API tokens."""

import time
from typing import Any

from django import forms
from django.contrib import auth, messages
from django.contrib.auth.forms import PasswordChangeForm, SetPasswordForm
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from omnigent.core.db import write_tx
from omnigent.core.errors import NotFound
from sessions_app import accounts, throttle
from sessions_app.models import Token
from sessions_app.web.base import PageRequest, page
from sessions_app.web.login import LINK_USED_AT

RESET_SECONDS = 3600


class TokenForm(forms.Form):
    name = forms.CharField(max_length=100)


@page
@require_safe
def account(request: PageRequest) -> HttpResponse:
    return _show(request)


@page
@require_POST
def password(request: PageRequest) -> HttpResponse:
    form = _password_form(request, request.POST)

    def knows_the_old_one() -> bool:
        return not form.has_error("old_password")

    throttle.guess(request, request.user.username, knows_the_old_one)
    if not form.is_valid():
        return _show(request, password_form=form)
    with write_tx():
        form.save()
    auth.update_session_auth_hash(request, request.user)
    request.session.pop(LINK_USED_AT, None)
    messages.success(request, "Your password is saved, and other browsers are logged out.")
    return redirect("account")


@page
@require_POST
def new_token(request: PageRequest) -> HttpResponse:
    form = TokenForm(request.POST)
    if not form.is_valid():
        return _tokens(request, token_form=form)
    return _tokens(request, secret=accounts.issue_token(request.user, form.cleaned_data["name"]))


@page
@require_POST
def revoke_token(request: PageRequest, token_id: int) -> HttpResponse:
    tokens = Token.objects.filter(user=request.user, id=token_id)
    if not tokens.exists():
        raise NotFound("You have no such token. It may be revoked already.")
    accounts.revoke(tokens)
    return _tokens(request)


def _password_form(request: PageRequest, data: Any = None) -> "SetPasswordForm[Any]":
    """A login link stands in for the old password, so it also resets a forgotten one."""
    by_link = time.time() - request.session.get(LINK_USED_AT, 0) < RESET_SECONDS
    knows_one = request.user.has_usable_password() and not by_link
    form = (PasswordChangeForm if knows_one else SetPasswordForm)(request.user, data)
    form.fields["new_password1"].help_text = "At least 8 characters, and not a common password."
    form.fields["new_password2"].label, form.fields["new_password2"].help_text = "Repeat it", ""
    for field in form.fields.values():
        field.widget.attrs.pop("autofocus", None)
    return form


def _show(request: PageRequest, password_form: forms.Form | None = None) -> HttpResponse:
    context = {"password_form": password_form or _password_form(request), **_listed(request)}
    return render(request, "accounts/account.html", context)


def _tokens(request: PageRequest, **context: object) -> HttpResponse:
    return render(request, "accounts/tokens.html", _listed(request) | context)


def _listed(request: PageRequest) -> dict[str, object]:
    return {"tokens": Token.objects.filter(user=request.user, kind=Token.Kind.API).order_by("-id")}

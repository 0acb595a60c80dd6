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
from sessions_app.accounts import login_attempts, users
from sessions_app.models import Token
from sessions_app.web.base import PageRequest, page
from sessions_app.web.login import LINK_USED_AT

RESET_SECONDS = 3600


class TokenForm(forms.Form):
    name = forms.CharField(max_length=100)


@page
@require_safe
def account(request: PageRequest) -> HttpResponse:
    return _account_page(request)


@page
@require_POST
def password(request: PageRequest) -> HttpResponse:
    form = _password_form(request, request.POST)

    def old_password_is_right() -> bool:
        return not form.has_error("old_password")

    if "old_password" in form.fields:
        login_attempts.check_with_limits(request, request.user.username, old_password_is_right)
    if not form.is_valid():
        return _account_page(request, password_form=form)
    with write_tx():
        form.save()
    auth.update_session_auth_hash(request, request.user)
    login_attempts.forget(request.user.username)
    request.session.pop(LINK_USED_AT, None)
    messages.success(request, "Your password is saved, and other browsers are logged out.")
    return redirect("account")


@page
@require_POST
def new_token(request: PageRequest) -> HttpResponse:
    form = TokenForm(request.POST)
    if not form.is_valid():
        return _token_list(request, token_form=form)
    return _token_list(request, secret=users.issue_token(request.user, form.cleaned_data["name"]))


@page
@require_POST
def revoke_token(request: PageRequest, token_id: int) -> HttpResponse:
    tokens = Token.objects.filter(user=request.user, id=token_id)
    if not tokens.exists():
        raise NotFound("You have no such token. It may be revoked already.")
    users.revoke(tokens)
    return _token_list(request)


def _password_form(request: PageRequest, data: Any = None) -> "SetPasswordForm[Any]":
    """Does not ask for the old password after a login link, so a forgotten one can be reset."""
    by_link = time.time() - request.session.get(LINK_USED_AT, 0) < RESET_SECONDS
    needs_old_password = request.user.has_usable_password() and not by_link
    form = (PasswordChangeForm if needs_old_password else SetPasswordForm)(request.user, data)
    form.fields["new_password1"].help_text = "At least 8 characters, and not a common password."
    form.fields["new_password2"].label, form.fields["new_password2"].help_text = "Repeat it", ""
    for field in form.fields.values():
        field.widget.attrs.pop("autofocus", None)
    return form


def _account_page(request: PageRequest, password_form: forms.Form | None = None) -> HttpResponse:
    form = password_form or _password_form(request)
    return _token_list(request, "accounts/account.html", password_form=form)


def _token_list(
    request: PageRequest, template: str = "accounts/tokens.html", **context: object
) -> HttpResponse:
    tokens = Token.objects.filter(user=request.user, kind=Token.Kind.API).order_by("-id")
    return render(request, template, {"tokens": tokens, **context})

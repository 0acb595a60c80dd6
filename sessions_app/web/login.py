"""Logging in with a one-time link."""

from django.contrib import auth
from django.http import HttpRequest, HttpResponse, HttpResponseForbidden
from django.shortcuts import redirect

from sessions_app import accounts


def link(request: HttpRequest, secret: str) -> HttpResponse:
    user = accounts.redeem_link(secret)
    if user is None:
        return HttpResponseForbidden(
            "This link was used or has expired. `manage.py login` prints another."
        )
    auth.login(request, user)
    return redirect("/")

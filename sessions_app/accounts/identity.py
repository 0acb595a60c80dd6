"""Identifies a request's user by its token, by a proxy's header, or by its login."""

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.models import AnonymousUser, User
from django.http import HttpRequest, HttpResponseBase
from django.utils.functional import SimpleLazyObject

from omnigent.core.errors import Refusal, Unauthorized
from sessions_app.accounts import users
from sessions_app.accounts.request_guard import Handler


def user_from_token(request: HttpRequest) -> User | None:
    """Raises `Unauthorized` for an unknown or revoked token."""
    scheme, _, secret = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
    if scheme.lower() != "bearer":
        return None
    user = users.user_with_token(secret.strip())
    if user is None and settings.AUTH_REQUIRED and "HTTP_X_FORWARDED_EMAIL" not in request.META:
        raise Unauthorized("That token is unknown or was revoked.")
    return user


def user_from_header(request: HttpRequest) -> User | None:
    """The user whom X-Forwarded-Email names or, with `--no-auth` and no name, the admin.

    `proxies.forwarded` has already removed the header if it is not trusted.
    """
    name = request.META.get("HTTP_X_FORWARDED_EMAIL", "").strip()
    if not name:
        return None if settings.AUTH_REQUIRED else users.admin()
    if name in (users.ADMIN, users.EVERYONE):
        raise Unauthorized(f"X-Forwarded-Email cannot name {name}.")
    user = users.user_named(name)
    if not user.is_active:
        raise Unauthorized(f"The account {name} is deactivated.")
    return user


def identify(get_response: Handler) -> Handler:
    """Sets `request.user` for pages and the admin."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        request.user = SimpleLazyObject(lambda: _page_user(request))  # type: ignore[assignment]
        return get_response(request)

    return middleware


def _page_user(request: HttpRequest) -> object:
    # A token can only read pages, so a stolen one cannot create another or set a password.
    reads = request.method in ("GET", "HEAD")
    try:
        return (
            (reads and user_from_token(request))
            or user_from_header(request)
            or auth.get_user(request)
        )
    except Refusal:
        return AnonymousUser()

"""Who is asking: by token, by a proxy's word, or else by login."""

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.models import AnonymousUser, User
from django.http import HttpRequest, HttpResponseBase
from django.utils.functional import SimpleLazyObject

from omnigent.core.errors import Refusal, Unauthorized
from sessions_app import accounts
from sessions_app.guard import Handler


def by_token(request: HttpRequest) -> User | None:
    """Raises `Unauthorized` for a token that is not good."""
    scheme, _, secret = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
    if scheme.lower() != "bearer":
        return None
    user = accounts.user_with_token(secret.strip())
    if user is None and settings.AUTH_REQUIRED and "HTTP_X_FORWARDED_EMAIL" not in request.META:
        raise Unauthorized("That token is unknown or was revoked.")
    return user


def by_header(request: HttpRequest) -> User | None:
    """The user whom X-Forwarded-Email names or, with `--no-auth` and no name, the admin.

    `proxies.forwarded` has dropped the header unless it counts.
    """
    name = request.META.get("HTTP_X_FORWARDED_EMAIL", "").strip()
    if not name:
        return None if settings.AUTH_REQUIRED else accounts.admin()
    if name in (accounts.ADMIN, accounts.EVERYONE):
        raise Unauthorized(f"X-Forwarded-Email cannot name {name}.")
    user = accounts.user_named(name)
    if not user.is_active:
        raise Unauthorized(f"The account {name} is switched off.")
    return user


def identify(get_response: Handler) -> Handler:
    """Sets `request.user` for pages and the admin."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        request.user = SimpleLazyObject(lambda: _visitor(request))  # type: ignore[assignment]
        return get_response(request)

    return middleware


def _visitor(request: HttpRequest) -> object:
    # A token only reads pages, so that it cannot make the token or password that outlives it.
    reads = request.method in ("GET", "HEAD")
    try:
        return (reads and by_token(request)) or by_header(request) or auth.get_user(request)
    except Refusal:
        return AnonymousUser()

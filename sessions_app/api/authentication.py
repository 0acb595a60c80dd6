"""Who is asking."""

from django.conf import settings
from django.contrib.auth.models import User
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from sessions_app import accounts


class BearerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, None] | None:
        scheme, _, secret = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
        if scheme.lower() != "bearer":
            return None
        if user := accounts.user_with_token(secret.strip()):
            return user, None
        if settings.AUTH_REQUIRED:
            raise AuthenticationFailed("That token is unknown or was revoked.")
        return None

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class OpenAuthentication(BaseAuthentication):
    """With `--no-auth`: the admin, or the user whom X-Forwarded-Email names."""

    def authenticate(self, request: Request) -> tuple[User, None] | None:
        if settings.AUTH_REQUIRED:
            return None
        name = request.META.get("HTTP_X_FORWARDED_EMAIL", "").strip()
        if name in (accounts.ADMIN, accounts.EVERYONE):
            raise AuthenticationFailed(f"X-Forwarded-Email cannot name {name}.")
        return (accounts.user_named(name) if name else accounts.admin()), None

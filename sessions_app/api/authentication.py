"""Authenticates API requests by token or by a trusted proxy's header."""

from django.contrib.auth.models import User
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from omnigent.core.errors import Unauthorized
from sessions_app.accounts import identity


class HeaderAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, None] | None:
        try:
            user = identity.user_from_token(request) or identity.user_from_header(request)
        except Unauthorized as refusal:
            raise AuthenticationFailed(refusal.message) from None
        return (user, None) if user else None

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"

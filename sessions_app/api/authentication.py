"""Who is asking the API, if not a browser with a login."""

from django.contrib.auth.models import User
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from omnigent.core.errors import Unauthorized
from sessions_app import identity


class HeaderAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, None] | None:
        try:
            user = identity.by_token(request) or identity.by_header(request)
        except Unauthorized as refusal:
            raise AuthenticationFailed(refusal.message) from None
        return (user, None) if user else None

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"

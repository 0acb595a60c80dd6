"""The server's own address, for links that a person or another service will open."""

from django.conf import settings
from django.http import HttpRequest


def base_url(request: HttpRequest) -> str:
    return settings.PUBLIC_URL or request.build_absolute_uri("/").rstrip("/")

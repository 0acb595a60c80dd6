"""What every page shares: who is asking, and what the browser may load."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

from django.contrib.auth.models import User
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.utils.cache import add_never_cache_headers
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from omnigent.core.errors import Refusal, Unauthorized
from sessions_app.api.authentication import OpenAuthentication
from sessions_app.guard import Handler
from sessions_app.web.errors import error_page

POLICY = (
    "default-src 'self'; object-src 'none'; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'none'"
)


class PageRequest(HttpRequest):
    """A request that has passed `page`."""

    user: User


def page(view: Callable[..., HttpResponseBase]) -> Callable[..., HttpResponseBase]:
    """Require a user, and show a `Refusal` as an error page."""

    @wraps(view)
    def guarded(request: HttpRequest, **path: Any) -> HttpResponseBase:
        try:
            response = view(request, **path) if _identify(request) else _to_login(request)
        except Refusal as refusal:
            response = error_page(request, refusal)
        add_never_cache_headers(response)
        return response

    return guarded


def _identify(request: HttpRequest) -> bool:
    try:
        if found := OpenAuthentication().authenticate(cast(Request, request)):
            request.user = found[0]
    except AuthenticationFailed as error:
        raise Unauthorized(str(error.detail)) from None
    return request.user.is_authenticated


def _to_login(request: HttpRequest) -> HttpResponse:
    if "HX-Request" in request.headers:  # The page around this fragment reloads, and is sent there.
        return HttpResponse(status=401, headers={"HX-Refresh": "true"})
    return redirect_to_login(request.get_full_path(), "/login")


def content_security_policy(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        response = get_response(request)
        response.headers.setdefault("Content-Security-Policy", POLICY)
        return response

    return middleware

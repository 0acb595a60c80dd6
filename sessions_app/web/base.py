"""What every page shares: who is asking, and what the browser may load."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

from django.contrib.auth.models import User
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.utils.cache import add_never_cache_headers

from omnigent.core.text import clean
from sessions_app import rates
from sessions_app.api.errors import as_refusal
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
            known = request.user.is_authenticated
            response = view(_admitted(request), **path) if known else _to_login(request)
        except Exception as error:
            if (refusal := as_refusal(error)) is None:
                raise
            response = error_page(request, refusal)
        add_never_cache_headers(response)
        return response

    return guarded


def _admitted(request: HttpRequest) -> HttpRequest:
    """Counted against its user's rate, and with the text of its form cleaned."""
    rates.count(cast(User, request.user).pk)
    if request.POST:
        form = request.POST.copy()
        for name, values in request.POST.lists():
            form.setlist(name, clean(values))
        request.POST = form  # type: ignore[assignment]
    return request


def _to_login(request: HttpRequest) -> HttpResponse:
    if "HX-Request" in request.headers:  # The page around this fragment reloads, and is sent there.
        return HttpResponse(status=401, headers={"HX-Refresh": "true"})
    return redirect_to_login(request.get_full_path())


def content_security_policy(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        response = get_response(request)
        response.headers.setdefault("Content-Security-Policy", POLICY)
        return response

    return middleware

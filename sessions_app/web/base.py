"""What every page shares: login, rate limit, error pages and the content security policy."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, cast
from urllib.parse import urlsplit

from django.contrib.auth.models import User
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.utils.cache import add_never_cache_headers

from omnigent.core.errors import Forbidden
from omnigent.core.text import clean
from sessions_app.accounts import rate_limit
from sessions_app.accounts.request_guard import Handler
from sessions_app.api.errors import as_refusal
from sessions_app.web import actions
from sessions_app.web.errors import error_page

CONTENT_SECURITY_POLICY = (
    "default-src 'self'; object-src 'none'; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'none'"
)


class PageRequest(HttpRequest):
    """A request whose user is logged in, as `page` guarantees."""

    user: User


def page(view: Callable[..., HttpResponseBase]) -> Callable[..., HttpResponseBase]:
    """Require a user, run a POST only once, and show a `Refusal` as an error page."""

    @wraps(view)
    def guarded(request: HttpRequest, **path: Any) -> HttpResponseBase:
        try:
            if request.user.is_authenticated:
                _count_and_clean(request)
                response = actions.run_once(request, partial(view, request, **path))
            else:
                response = _to_login(request)
        except Exception as error:
            if (refusal := as_refusal(error)) is None:
                raise
            response = error_page(request, refusal)
        add_never_cache_headers(response)
        return response

    return guarded


def require_admin(request: PageRequest, action: str) -> None:
    if not request.user.is_superuser:
        raise Forbidden(f"Only an admin may {action}.")


def _count_and_clean(request: HttpRequest) -> None:
    """Count the request against the user's rate limit, and clean the text of its form."""
    rate_limit.count(cast(User, request.user).pk)
    if request.POST:
        form = request.POST.copy()
        for name, values in request.POST.lists():
            form.setlist(name, clean(values))
        request.POST = form  # type: ignore[assignment]


def _to_login(request: HttpRequest) -> HttpResponse:
    if actions.from_script(request):  # The whole page reloads, and is redirected then.
        return HttpResponse(status=401, headers={"HX-Refresh": "true"})
    if request.method == "POST":  # The login would lead back here with a GET.
        form_page = urlsplit(request.headers.get("Referer", "/"))
        return redirect_to_login(form_page._replace(scheme="", netloc="").geturl())
    return redirect_to_login(request.get_full_path())


def content_security_policy(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        response = get_response(request)
        response.headers.setdefault("Content-Security-Policy", CONTENT_SECURITY_POLICY)
        return response

    return middleware

"""Failures as pages for a browser, and as the API's JSON for any other client."""

from http import HTTPStatus

from django.conf import settings
from django.core.exceptions import TooManyFilesSent
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.loader import render_to_string

from omnigent.core.errors import Forbidden, Invalid, NotFound, Refusal
from omnigent.core.responses import error_response
from sessions_app.api import errors
from sessions_app.web import actions


def error_page(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    if actions.from_script(request):
        return error_response(refusal)
    return render(request, "error.html", _context(refusal), status=refusal.status)


def _context(refusal: Refusal) -> dict[str, object]:
    return {"refusal": refusal, "phrase": HTTPStatus(refusal.status).phrase.capitalize()}


def _wants_page(request: HttpRequest) -> bool:
    in_api = request.path.startswith(("/v1/", "/api/"))
    return not in_api and "text/html" in request.headers.get("Accept", "")


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    """Handle a request body that Django refused to parse."""
    message = "The form cannot be read: it is damaged or too large."
    if isinstance(exception, TooManyFilesSent):
        message = f"Send at most {settings.DATA_UPLOAD_MAX_NUMBER_FILES} files at a time."
    refusal = Invalid(message)
    return error_page(request, refusal) if _wants_page(request) else error_response(refusal)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    if not _wants_page(request):
        return errors.not_found(request, exception)
    return error_page(request, NotFound("There is no page at this address."))


def server_error(request: HttpRequest) -> HttpResponse:
    if not _wants_page(request):
        return errors.server_error(request)
    refusal = Refusal("The server failed; its log has the details.")
    refusal.status = 500
    # Without the request: looking up its user may be what failed.
    return HttpResponse(render_to_string("error.html", _context(refusal)), status=500)


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    return error_page(request, Forbidden("This form has expired. Reload the page and try again."))

"""Checks every request's Host, Origin and size before a view sees it."""

from collections.abc import Callable
from contextlib import suppress

from django.conf import settings
from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponseBase

from files.kinds import MIB
from omnigent.core.errors import Forbidden, Invalid, NotFound, Refusal, TooLarge
from omnigent.core.responses import error_response

CLIENT_ORIGIN = "omnigent://internal"
FORM = "multipart/form-data"
MAX_BODY = 32 * MIB
MAX_UPLOAD = 128 * MIB

Handler = Callable[[HttpRequest], HttpResponseBase]


class LengthRequired(Refusal):
    status, code = 411, "length_required"


def guard(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        try:
            _check_address(request)
            _check_size(request)
        except Refusal as refusal:
            return error_response(refusal)
        _clean_query(request)
        response = get_response(request)
        if request.content_type == FORM:
            _drop_partial_upload(request)
        return response

    return middleware


def _drop_partial_upload(request: HttpRequest) -> None:
    """Django leaves the file that it was writing when an upload failed to the garbage collector."""
    for handler in request.upload_handlers:
        with suppress(OSError):  # On a full disk, closing fails to flush, and still removes it.
            handler.upload_interrupted()


def _check_address(request: HttpRequest) -> None:
    try:
        host = request.get_host()
    except DisallowedHost:
        raise Invalid(
            "This server does not answer to that Host; see OMNIGENT_ALLOWED_HOSTS."
        ) from None
    own = (f"http://{host}", f"https://{host}", CLIENT_ORIGIN, *settings.CSRF_TRUSTED_ORIGINS)
    if request.META.get("HTTP_ORIGIN", CLIENT_ORIGIN) not in own:
        raise Forbidden("Requests from that Origin are refused; see OMNIGENT_TRUSTED_ORIGINS.")
    if "\x00" in request.path:
        raise NotFound("There is no such route.")


def _clean_query(request: HttpRequest) -> None:
    """Replace NUL as `clean` does, and force UTF-8, which cannot encode a lone surrogate."""
    if "%00" in (query := request.META.get("QUERY_STRING", "")):
        request.META["QUERY_STRING"] = query.replace("%00", "%EF%BF%BD")
    if request.encoding:
        request.encoding = "utf-8"


def _check_size(request: HttpRequest) -> None:
    if "HTTP_TRANSFER_ENCODING" in request.META:
        raise LengthRequired("Send the body with a Content-Length, not in chunks.")
    limit = MAX_UPLOAD if request.content_type == FORM else MAX_BODY
    if int(request.META.get("CONTENT_LENGTH") or 0) > limit:
        raise TooLarge(f"The request's body is over the limit of {limit // MIB} MiB.")

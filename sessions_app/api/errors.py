"""Turns exceptions into the error responses that Omnigent's clients expect."""

import errno
import logging
from collections.abc import Iterator
from itertools import islice
from typing import Any

from django.conf import settings
from django.core.exceptions import SuspiciousOperation, TooManyFilesSent
from django.http import HttpRequest, JsonResponse, UnreadablePostError
from rest_framework import exceptions

from omnigent.core.db import TRANSIENT_DB_ERRORS
from omnigent.core.errors import Invalid, NotFound, Refusal, Unavailable
from omnigent.core.responses import error_response
from omnigent.core.text import Json
from sessions_app.api import unsupported

log = logging.getLogger(__name__)

CODES = {400: "invalid_input", 401: "unauthorized", 403: "forbidden", 404: "not_found"}


def as_refusal(error: Exception) -> Refusal | None:
    """Returns the error to show the client, or None if the exception is a bug."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, TRANSIENT_DB_ERRORS):
        log.warning("Cannot use the database: %s", error)
        message = "The database is not answering, or has no room left. Try again shortly."
        return Unavailable(message, code="database_unavailable")
    if isinstance(error, UnreadablePostError):
        return Invalid("The request's body stopped before its end.")
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        log.warning("Cannot write: %s", error)
        return Unavailable("The server's disk is full.", code="storage_unavailable")
    if isinstance(error, TooManyFilesSent):
        return Invalid(f"A request may carry {settings.DATA_UPLOAD_MAX_NUMBER_FILES} files.")
    if isinstance(error, SuspiciousOperation):
        return Invalid(str(error))
    return None


def handle(error: Exception, context: Json) -> JsonResponse | None:
    if refusal := as_refusal(error):
        return error_response(refusal)
    if isinstance(error, exceptions.ValidationError):
        return JsonResponse({"detail": _first_problems(error)}, status=422)
    if isinstance(error, exceptions.APIException):
        refusal = Refusal(str(error.detail), code=CODES.get(error.status_code, error.default_code))
        refusal.status = error.status_code
        if isinstance(error, exceptions.NotAuthenticated):
            refusal.message = (
                "Send a token as `Authorization: Bearer ...`; the `token` command makes one."
            )
        response = error_response(refusal)
        if error.status_code == 401:
            response["WWW-Authenticate"] = "Bearer"
        return response
    return None


def _first_problems(error: exceptions.ValidationError) -> list[Json]:
    return list(islice(_problems(error.detail, []), 100))


def _problems(detail: Any, location: list[str | int]) -> Iterator[Json]:
    if isinstance(detail, dict):
        for key, inner in detail.items():
            yield from _problems(inner, location if key == "non_field_errors" else [*location, key])
    elif isinstance(detail, list):
        for index, inner in enumerate(detail):
            yield from _problems(inner, location if isinstance(inner, str) else [*location, index])
    else:
        kind = "missing" if detail.code == "required" else detail.code
        yield {"type": kind, "loc": location, "msg": str(detail)}


def not_found(request: HttpRequest, exception: Exception) -> JsonResponse:
    return error_response(NotFound(unsupported.explain(request.path, str(request.method))))


def server_error(request: HttpRequest) -> JsonResponse:
    error = {"code": "internal_error", "message": "The server failed; its log has the details."}
    return JsonResponse({"error": error}, status=500)


def describe(error: exceptions.ValidationError) -> str:
    """Returns validation errors as text, for input that is refused with a 400."""
    return as_text(_first_problems(error))


def as_text(problems: list[Json]) -> str:
    """`problems` is the `detail` of a 422."""
    return " ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in problems)

"""Renders a `Refusal` as a JSON error response."""

from django.http import JsonResponse

from omnigent.core.errors import Refusal
from omnigent.core.text import Json


def error_response(refusal: Refusal) -> JsonResponse:
    body: Json = {"error": {"code": refusal.code, "message": refusal.message, **refusal.details}}
    if refusal.status in (403, 413, 415):
        body["detail"] = refusal.message
    wait = refusal.details.get("retry_after")
    return JsonResponse(body, status=refusal.status, headers={"Retry-After": wait} if wait else {})

"""Errors in OpenAI's shape."""

import json

from django.http import JsonResponse
from rest_framework import exceptions

from omnigent.core.errors import Invalid
from omnigent.core.text import Json
from sessions_app.api import errors
from sessions_app.api.routing import RouteView
from sessions_app.runs.progress import why_no_result

# Never a 5xx, 409 or 429: clients retry those, which would run the team and pay for it again.
_RUN_STATUSES = {"denied": 403, "over_budget": 402}
_RUN_FAILED = 424
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
NO_RETRY = {"x-should-retry": "false"}


def unsupported(param: str, advice: str) -> Invalid:
    message = f"{param} is not supported: {advice}"
    return Invalid(message, code="unsupported_parameter", param=param)


def body(status: int, error: Json) -> Json:
    """`error` has a `code` and a `message`, as in the rest of the API."""
    kind = "server_error" if status >= 500 else _TYPES.get(status, "invalid_request_error")
    return {"error": {"type": kind, "param": None} | error}


def of_run(run: Json) -> tuple[int, Json]:
    """The status and the body for a run that has no result."""
    error = {"type": "run_error", "code": run["status"], "message": why_no_result(run)}
    status = _RUN_STATUSES.get(run["status"], _RUN_FAILED)
    return status, body(status, error | {"run_id": run["id"], "session_id": run["session_id"]})


class OpenAiView(RouteView):
    def handle_exception(self, exc: Exception) -> JsonResponse:  # type: ignore[override]
        if isinstance(exc, exceptions.ValidationError):
            exc = Invalid(errors.describe(exc))
        response = super().handle_exception(exc)
        error = json.loads(response.content)["error"]
        response.content = json.dumps(body(response.status_code, error))
        return response  # type: ignore[return-value]

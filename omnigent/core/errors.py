"""Errors that are shown to the user, each with its HTTP status and error code."""

from typing import Any


class Refusal(Exception):
    """A request that cannot be carried out. The message names the cause and is safe to show.

    The API turns it into an error response, a tool into an error output, and a command into exit 1.
    `details` become further keys of the API's error object.
    """

    status = 400
    code = "invalid_input"

    def __init__(self, message: str, *, code: str | None = None, **details: Any) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or self.code
        self.details = details


class Invalid(Refusal):
    pass


class Unauthorized(Refusal):
    status, code = 401, "unauthorized"


class Forbidden(Refusal):
    status, code = 403, "forbidden"


class NotFound(Refusal):
    status, code = 404, "not_found"


class Conflict(Refusal):
    status, code = 409, "conflict"


class NotConfigured(Refusal):
    status, code = 412, "harness_not_configured"


class TooLarge(Refusal):
    status, code = 413, "too_large"


class UnsupportedType(Refusal):
    status, code = 415, "unsupported_type"


class TooMany(Refusal):
    """The detail `retry_after`, in seconds, also becomes the Retry-After header."""

    status, code = 429, "rate_limited"


class Unavailable(Refusal):
    status, code = 503, "unavailable"

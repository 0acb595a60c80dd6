"""Converts a provider's error to a `ModelError` that says what to do."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from omnigent.core.text import clean, cut, to_json
from runners.harnesses.base import Message, ModelError, Native, Request
from runners.harnesses.models.endpoint import Endpoint

TOO_LONG = re.compile(
    r"context[ _](length|window|size|limit)|(prompt|input) is too long|prompt length"
    r"|input token count|request_too_large",
    re.I,
)
# A request above the whole limit of tokens per minute can never succeed.
ABOVE_RATE_LIMIT = re.compile(r"request too large", re.I)
NO_QUOTA = re.compile(
    r"insufficient[ _](quota|balance|credit)|credit[ _]balance|billing_|spend_limit"
    r"|specified (workspace )?API usage limit",
    re.I,
)
ATTACHMENT = re.compile(r"image|pdf|document|\bfile|vision|multimodal", re.I)
BAD_SIGNATURE = re.compile(
    r"thinking\W+block|encrypted[ _]content|type 'reasoning'|'reasoning' item", re.I
)
NEVER_TRANSIENT = {
    "context_length_exceeded",
    "insufficient_quota",
    "attachment_refused",
    "reasoning_refused",
}
REQUEST_ID_HEADERS = ("x-request-id", "request-id", "mistral-correlation-id")
KEY_LIKE = re.compile(r"\bsk-[\w*.-]{4,}|[\w-]*\*{3,}[\w-]*")
# An error inside a stream has no HTTP status. One that is not named here is taken as a 500.
STATUS_OF_KIND = {
    "rate_limit": 429,
    "authentication": 401,
    "permission": 403,
    "not_found": 404,
    **dict.fromkeys(("invalid", "policy", "mismatch", "image"), 400),
}


def provider_error(
    request: Request,
    endpoint: Endpoint,
    body: Any,
    status: int | None = None,
    headers: Mapping[str, str] | None = None,
) -> ModelError:
    error = body[0] if isinstance(body, list) and body else body
    if isinstance(error, dict):
        error = error.get("error") or error
    if not isinstance(error, dict):
        error = {"message": error or "no reason given"}
    text = str(error.get("message") or to_json(error))
    details = error.get("details")
    detail = details.get("error_code") if isinstance(details, dict) else None
    kind = f"{error.get('type')} {error.get('code')} {detail}"
    if status is None and isinstance(error.get("code"), int):
        status = error["code"]
    status = status or next((code for word, code in STATUS_OF_KIND.items() if word in kind), 500)

    code, advice = _diagnose(request, status, f"{kind} {text}")
    headers = headers or {}
    advised = headers.get("x-should-retry")  # Both vendors' clients obey it.
    usual = status in request.executor.retry.retryable_status_codes
    transient = advised == "true" or (usual and advised != "false")
    return ModelError(
        code,
        f"{endpoint.provider} answered {status} for the model {request.executor.model!r}: "
        f"{redact(text, endpoint).rstrip('.')}. {advice}".strip(),
        retryable=transient and code not in NEVER_TRANSIENT,
        retry_after=_retry_after(headers),
        status=status,
        provider_message=redact(text, endpoint),
        request_id=request_id(headers, endpoint),
    )


def request_id(headers: Mapping[str, str], endpoint: Endpoint) -> str:
    return redact(next(filter(None, map(headers.get, REQUEST_ID_HEADERS)), ""), endpoint)


def redact(text: str, endpoint: Endpoint) -> str:
    """Providers echo a wrong key, whole or with its middle starred."""
    text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(endpoint.key)}(?![A-Za-z0-9])", "[key]", text)
    return KEY_LIKE.sub("[key]", cut(clean(text), 1000))


def _diagnose(request: Request, status: int, text: str) -> tuple[str, str]:
    if status == 413 or (ABOVE_RATE_LIMIT if status == 429 else TOO_LONG).search(text):
        return "context_length_exceeded", "Shorten the input, or use a model with a larger window."
    if status == 402 or NO_QUOTA.search(text):
        return "insufficient_quota", "Add credit or raise the account's limit, or use another key."
    if status in (401, 403):
        return "authentication_failed", "Check the API key, and that it may use this model."
    if status == 429:
        return "rate_limit_exceeded", "Try again later, or run fewer agents at once."
    if BAD_SIGNATURE.search(text) and any(isinstance(entry, Native) for entry in request.history):
        return "reasoning_refused", ""
    if ATTACHMENT.search(text) and any(
        not isinstance(part, str)
        for entry in request.history
        if isinstance(entry, Message)
        for part in entry.parts
    ):
        return "attachment_refused", ""
    if status == 404 or status < 400:
        return "model_not_found", (
            "Check executor.model and the base URL. "
            "A server that has only Chat Completions needs use_responses: false."
        )
    if status >= 500 or status in (408, 409):
        return "provider_error", "Try again later, or name executor.fallback_models."
    return "invalid_request", "Check the model's options in the agent file."


def _retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(headers.get("retry-after-ms", "")) / 1000)
    with suppress(ValueError):
        return max(0.0, float(value))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    return None

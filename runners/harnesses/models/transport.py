"""Sends a streamed request, for all three wire formats.

The vendors' SDKs are not used: they would add only the headers that `Endpoint.headers` builds.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import cache, lru_cache
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx2
from django.utils import timezone
from pydantic_core import to_json

from omnigent.core import addresses
from omnigent.core.abort import Abort
from omnigent.core.text import Json
from runners.harnesses import token_estimates
from runners.harnesses.base import (
    TOKEN_LIMIT_OPTIONS,
    Attempt,
    Listener,
    ModelError,
    Request,
)
from runners.harnesses.models.endpoint import Endpoint
from runners.harnesses.models.errors import provider_error, redact, request_id
from runners.harnesses.models.markup import ThinkingFilter
from runners.harnesses.models.preparation import Prepared
from runners.harnesses.models.replies import Reply, Tokens, priced_usage

CONNECT_SECONDS = 10
DRAIN_SECONDS = 0.2
MAX_EVENT_BYTES = 64 * 2**20


def stream_request(
    call: Prepared,
    body: Json,
    read: Callable[[Iterator[Json], Listener, str], Reply | None],
    tokens: Callable[[Json], Tokens],
    listener: Listener,
    abort: Abort,
    headers: dict[str, str] | None = None,
) -> Reply:
    """Post `body` and pass its events to `read`, which returns None for a truncated stream.

    If the stream fails after reporting some usage, `tokens` reads that for the error.
    """
    usage: Json = {}
    listener = ThinkingFilter(listener) if call.quirks.leaks_markup else listener
    endpoint, options, now = call.endpoint, list(call.request.executor.options), timezone.now()
    attempt = Attempt(endpoint.provider, call.path, body, options, endpoint.key, now, now)
    if call.request.attempts is not None:
        call.request.attempts.append(attempt)
    try:
        reply = _post(
            call, attempt, lambda events: read(events, listener, call.origin), usage, abort, headers
        )
        attempt.status = "completed"
        return reply
    except ModelError as error:
        attempt.fail(error)
        with suppress(TypeError, AttributeError):
            if usage:
                error.failed_attempts = [priced_usage(call.request, call.endpoint, tokens(usage))]
        raise
    finally:
        attempt.finished_at = timezone.now()


def _post(
    call: Prepared,
    attempt: Attempt,
    read: Callable[[Iterator[Json]], Reply | None],
    usage: Json,
    abort: Abort,
    headers: dict[str, str] | None,
) -> Reply:
    request, endpoint, path = call.request, call.endpoint, call.path
    client = http_client(endpoint.public_only)
    try:
        outgoing = httpx2.Request(
            "POST",
            _parsed_url(endpoint.url + path),
            headers=endpoint.headers() | (headers or {}),
            content=to_json(attempt.body),
            extensions={"timeout": request_timeout(request).as_dict()},
        )
        with addresses.watch(abort), closing(client.send(outgoing, stream=True)) as response:
            attempt.request_id = request_id(response.headers, endpoint)
            if not response.is_success:
                raise refusal(request, endpoint, response)
            events = iter(httpx2.EventSource(response, MAX_EVENT_BYTES))
            reply = read(decode_events(events, request, endpoint, usage))
            # Only a connection that was read to its end can be used again.
            with addresses.watch(abort, DRAIN_SECONDS), suppress(httpx2.HTTPError):
                list(events)
    except (httpx2.SSEError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise ModelError(
            "invalid_response",
            f"{endpoint.provider} did not answer {path} with a model's stream: "
            f"{redact(repr(error), endpoint)}. Check the base URL.",
        ) from None
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise connection_error(endpoint, error) from None
    if reply is None:
        raise connection_error(endpoint, EOFError("the stream ended before the answer did"))
    return reply


_parsed_url = lru_cache(maxsize=256)(httpx2.URL)


def refusal(request: Request, endpoint: Endpoint, response: httpx2.Response) -> ModelError:
    body: object = None
    with suppress(httpx2.HTTPError, ValueError):  # The status is worth reporting without a body.
        body = response.read().decode(errors="replace").strip()
        body = response.json()
    return provider_error(request, endpoint, body, response.status_code, response.headers)


def request_timeout(request: Request) -> httpx2.Timeout:
    return httpx2.Timeout(request.executor.retry.timeout_per_request_s, connect=CONNECT_SECONDS)


def model_options(request: Request, token_limit: str) -> Json:
    """The agent's model options, with the token limit renamed to `token_limit`."""
    return {
        token_limit if name in TOKEN_LIMIT_OPTIONS else name: value
        for name, value in request.executor.options.items()
    }


def decode_events(
    events: Iterator[httpx2.ServerSentEvent], request: Request, endpoint: Endpoint, usage: Json
) -> Iterator[Json]:
    """Parse each event, and keep in `usage` the latest counts that any has reported."""
    for event in events:
        if not event.data:
            continue
        try:
            data = {"type": "done"} if event.data.strip() == "[DONE]" else json.loads(event.data)
        except ValueError:
            return  # Cut in the middle of an event.
        kind = data.setdefault("type", event.event)
        for holder in (data, data.get("message"), data.get("response")):
            if isinstance(holder, dict) and isinstance(holder.get("usage"), dict):
                usage |= {key: count for key, count in holder["usage"].items() if count}
        if request.meter and not request.host:
            request.meter.received_bytes += token_estimates.generated_bytes(data)
        if kind in ("error", "response.failed") or data.get("error"):
            raise provider_error(request, endpoint, data.get("response") or data)
        yield data


def connection_error(endpoint: Endpoint, cause: BaseException) -> ModelError:
    if isinstance(cause, addresses.PrivateAddress):
        return ModelError(
            "private_address", f"{cause}, which only an agent from an admin may use as base_url."
        )
    if isinstance(cause, httpx2.ReadTimeout):
        return ModelError(
            "timeout",
            f"{endpoint.provider} sent nothing before the timeout. "
            "Try again, or raise retry.timeout_per_request_s.",
            retryable=True,
        )
    return ModelError(
        "connection_error",
        f"The connection to {endpoint.provider} failed: {redact(str(cause), endpoint)}. "
        "Check the base URL, and that the model's server is running.",
        retryable=True,
    )


@cache
def http_client(public_only: bool) -> httpx2.Client:
    """Shared by every user, so it keeps no cookies."""
    return addresses.client(
        public_only=public_only,
        limits=httpx2.Limits(
            max_connections=None, max_keepalive_connections=32, keepalive_expiry=60
        ),
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
    )

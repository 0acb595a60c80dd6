"""One streamed request through a vendor's client, and what the three wire formats share."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from importlib import import_module
from typing import Any, Literal

import httpx2
from pydantic_core import to_json

from omnigent.core import addresses
from omnigent.core.abort import Abort
from omnigent.core.ids import new_id
from omnigent.core.text import Json
from runners.harnesses.base import Answer, Message, ModelError, Native, Output, Request, ToolCall
from runners.harnesses.endpoint import NO_KEY, VENDOR_URLS, Endpoint
from runners.harnesses.failures import failure, redact
from sessions_app.prices import priced
from sessions_app.spend import Spend

CONNECT_SECONDS = 10
DRAIN_SECONDS = 0.2
MAX_EVENT_BYTES = 64 * 2**20
TOKEN_LIMIT_OPTIONS = ("max_tokens", "max_completion_tokens", "max_output_tokens")

Tokens = Sequence[int | None]  # In the order of `Spend`: in, out, cache read and cache write.
Ending = Literal["whole", "cut_off", "refused", "paused"]
NOTES = {
    "cut_off": "[The answer was cut off at the model's limit of output tokens.]",
    "refused": "[The provider refused to give this answer.]",
    "paused": "[The provider paused its search too often, and the answer is unfinished.]",
}


@dataclass(frozen=True)
class Reply:
    """What a stream held."""

    output: Sequence[Output]
    tokens: Tokens
    ending: Ending = "whole"


def exchange(
    request: Request,
    endpoint: Endpoint,
    path: str,
    body: Json,
    read: Callable[[Iterator[Json]], Reply | None],
    abort: Abort,
    headers: dict[str, str] | None = None,
) -> Reply:
    """Post `body`, and give its events to `read`, which returns None if the last never came."""
    sdk, client = import_module(endpoint.vendor), _client(endpoint)
    try:
        with addresses.watch(abort):
            response = client.post(
                path,
                content=to_json(body),
                options={"timeout": timeout_of(request), "headers": headers or {}},
                cast_to=object,
                stream=True,
                stream_cls=sdk.Stream[object],
            ).response
            with closing(response):
                events = iter(httpx2.EventSource(response, MAX_EVENT_BYTES))
                reply = read(decoded(events, request, endpoint))
                # Only a connection that was read to its end can be used again.
                with addresses.watch(abort, DRAIN_SECONDS), suppress(httpx2.HTTPError):
                    list(events)
    except sdk.APIStatusError as error:
        raise failure(
            request, endpoint, error.body, error.status_code, error.response.headers
        ) from None
    except (httpx2.SSEError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise ModelError(
            "invalid_response",
            f"{endpoint.provider} did not answer {path} with a model's stream: "
            f"{redact(repr(error), endpoint)}. Check the base URL.",
        ) from None
    except sdk.APIConnectionError as error:
        raise unreachable(endpoint, error.__cause__ or error) from None
    except httpx2.HTTPError as error:
        raise unreachable(endpoint, error) from None
    if reply is None:
        raise unreachable(endpoint, EOFError("the stream ended before the answer did"))
    return reply


def answer_of(request: Request, endpoint: Endpoint, reply: Reply) -> Answer:
    output = list(reply.output)
    if reply.ending != "whole":
        if reply.ending == "refused":
            output = [item for item in output if isinstance(item, Message)]
        elif output and isinstance(output[-1], ToolCall) and output[-1].arguments == "{}":
            output.pop()  # Cut before its arguments began: it would look whole, and be run.
        output = _noted(output, NOTES[reply.ending])
    elif all(isinstance(item, Native) for item in output):
        output = []  # Providers refuse reasoning that is sent back with nothing after it.
    return Answer(output, spend_of(request, endpoint, reply.tokens))


def spend_of(request: Request, endpoint: Endpoint, tokens: Tokens) -> Spend:
    counts = map(_count, tokens)
    return priced(request.executor, Spend(endpoint.provider, request.executor.model or "", *counts))


def _count(said: Any) -> int:
    """A count that makes no sense must not cost the answer."""
    return int(said) if isinstance(said, int | float) and 0 <= said < 2**31 else 0


def timeout_of(request: Request) -> httpx2.Timeout:
    return httpx2.Timeout(request.executor.retry.timeout_per_request_s, connect=CONNECT_SECONDS)


def tool_call(
    call_id: str | None, name: str, arguments: Any, extra: Json | None = None
) -> ToolCall:
    """Compatible servers leave out the id, and send arguments as nothing or as an object."""
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments or {})
    call_id = str(call_id or f"call_{new_id()}")
    return ToolCall(call_id, str(name), arguments.strip() or "{}", extra or {})


def origin_of(request: Request, endpoint: Endpoint, path: str) -> str:
    return f"{endpoint.provider}{path} {request.executor.model}"


def options_of(request: Request, token_limit: str) -> Json:
    """The agent's model options, with the token limit under the name that this wire has for it."""
    return {
        token_limit if name in TOKEN_LIMIT_OPTIONS else name: value
        for name, value in request.executor.options.items()
    }


def preload() -> None:
    _client(Endpoint("openai", VENDOR_URLS["openai"], NO_KEY, "openai", False, False))


def _noted(output: list[Output], note: str) -> list[Output]:
    for index, item in reversed(list(enumerate(output))):
        if isinstance(item, Message):
            output[index] = Message("assistant", [f"{item.text}\n\n{note}"])
            return output
    calls = [item for item in output if isinstance(item, ToolCall)]
    others = [item for item in output if not isinstance(item, ToolCall)]
    return [*others, Message("assistant", [note]), *calls]


def decoded(
    events: Iterator[httpx2.ServerSentEvent], request: Request, endpoint: Endpoint
) -> Iterator[Json]:
    for event in events:
        if not event.data:
            continue
        try:
            data = {"type": "done"} if event.data.strip() == "[DONE]" else json.loads(event.data)
        except ValueError:
            return  # Cut in the middle of an event.
        kind = data.setdefault("type", event.event)
        if kind in ("error", "response.failed") or data.get("error"):
            raise failure(request, endpoint, data.get("response") or data)
        yield data


def unreachable(endpoint: Endpoint, cause: BaseException) -> ModelError:
    if isinstance(cause, addresses.PrivateAddress):
        return ModelError(
            "private_address", f"{cause}, which only an agent from an admin may use as base_url."
        )
    if isinstance(cause, httpx2.ReadTimeout):
        return ModelError(
            "timeout",
            f"{endpoint.provider} stayed silent for too long. "
            "Try again, or raise retry.timeout_per_request_s.",
            retryable=True,
        )
    return ModelError(
        "connection_error",
        f"The connection to {endpoint.provider} failed: {redact(str(cause), endpoint)}. "
        "Check the base URL, and that the model's server is running.",
        retryable=True,
    )


@lru_cache(maxsize=256)
def _client(endpoint: Endpoint) -> Any:
    sdk = import_module(endpoint.vendor)
    client = (sdk.OpenAI if endpoint.vendor == "openai" else sdk.Anthropic)(
        api_key=endpoint.key,
        base_url=endpoint.url,
        max_retries=0,
        http_client=pool(endpoint.public_only),
    )
    if not endpoint.ambient:
        # The clients fill these from the server's environment, and have no option not to.
        client.organization = client.project = client.admin_api_key = None
        client._custom_headers = {}
    return client


@cache
def pool(public_only: bool) -> httpx2.Client:
    """Shared by every user, so it keeps no cookies."""
    return addresses.client(
        public_only=public_only,
        limits=httpx2.Limits(
            max_connections=None, max_keepalive_connections=32, keepalive_expiry=60
        ),
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
    )

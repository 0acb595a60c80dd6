"""Types for the event that a Python policy receives and for the response that it returns."""

from collections.abc import Awaitable, Callable
from typing import Any, Literal, TypedDict


class ActorContext(TypedDict, total=False):
    run_as: str


class UsageContext(TypedDict, total=False):
    input_tokens: float
    output_tokens: float
    total_tokens: float
    total_cost_usd: float


class UserDailyCostContext(TypedDict, total=False):
    cost_usd: float


class EventContext(TypedDict, total=False):
    labels: dict[str, str]
    actor: ActorContext
    usage: UsageContext
    subtree_usage: UsageContext
    user_daily_cost: UserDailyCostContext | None
    user_period_cost: dict[str, float]
    model: str | None
    model_priced: bool
    harness: str
    conversation_id: str
    conversation_title: str | None
    response_id: str | None


class PolicyEvent(TypedDict, total=False):
    type: Literal["request", "llm_request", "llm_response", "tool_call", "tool_result", "response"]
    data: Any
    target: str | None
    request_data: Any
    session_state: dict[str, Any]
    llm_client: Any
    context: EventContext


class StateUpdateEntry(TypedDict, total=False):
    key: str
    action: Literal["set", "increment", "delete", "append"]
    value: Any


class PolicyResponse(TypedDict, total=False):
    result: Literal["ALLOW", "ASK", "DENY"]
    reason: str
    data: Any
    set_labels: dict[str, str]
    state_updates: list[StateUpdateEntry]


_Returned = PolicyResponse | Awaitable[PolicyResponse | None] | None
PolicyCallable = Callable[[PolicyEvent], _Returned]
PolicyCallableWithConfig = Callable[[PolicyEvent, dict[str, Any]], _Returned]


def request_user_text(data: Any) -> str:
    """Returns the message in the `data` of a `request` event."""
    text = data.get("user_content") if isinstance(data, dict) else data
    return text if isinstance(text, str) else ""


def request_attachments(data: Any) -> list[dict[str, Any]]:
    """Returns the `filename`, `content_type` and `text` of each file in a `request` event."""
    return data.get("attachments", []) if isinstance(data, dict) else []

"""What one policy answers, and what that does to a session's state."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, JsonValue, field_validator

from omnigent.core.text import Json, to_json
from sessions_app.agents.spec import FrozenModel

Phase = Literal["request", "tool_call", "tool_result", "response", "llm_request", "llm_response"]

ANY_CASE = BeforeValidator(lambda word: word.upper() if isinstance(word, str) else word)
Action = Annotated[Literal["ALLOW", "DENY", "ASK"], ANY_CASE]
DenyOrAsk = Annotated[Literal["DENY", "ASK"], ANY_CASE]
LabelValue = Annotated[
    str, BeforeValidator(lambda value: to_json(value) if isinstance(value, int | float) else value)
]


class StateUpdate(FrozenModel):
    key: str
    action: Literal["set", "increment", "delete", "append"] = "set"
    value: JsonValue = None


class Verdict(FrozenModel):
    model_config = ConfigDict(hide_input_in_errors=True)

    result: Action
    reason: str | None = None
    data: JsonValue = None
    set_labels: dict[str, LabelValue] | None = None
    state_updates: list[StateUpdate] = []

    @field_validator("state_updates", mode="before")
    @classmethod
    def _accept_mapping(cls, updates: Any) -> Any:
        if isinstance(updates, dict):
            return [{"key": key, "value": value} for key, value in updates.items()]
        return updates or []


def updated(state: Json, updates: Iterable[StateUpdate]) -> Json:
    """A copy of `state` after `updates`. Raises `TypeError` if one does not fit its value."""
    state = dict(state)
    for update in updates:
        key, value = update.key, update.value
        match update.action:
            case "set":
                state[key] = value
            case "increment":
                state[key] = state.get(key, 0) + (1 if value is None else value)
            case "append":
                state[key] = state.get(key, []) + [value]  # noqa: RUF005 (a string must not unpack)
            case "delete":
                state.pop(key, None)
    return state

"""Text from outside, made safe to store and bounded in length."""

import json
import re
from typing import Any, TypeVar, cast

Json = dict[str, Any]
T = TypeVar("T")

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def clean(value: T) -> T:
    """Replace NUL and lone surrogates, which PostgreSQL refuses, throughout a JSON value."""
    if isinstance(value, str):
        return cast(T, _UNSTORABLE.sub("\ufffd", value))
    if isinstance(value, dict):
        return cast(T, {clean(key): clean(item) for key, item in value.items()})
    if isinstance(value, list | tuple):
        return cast(T, [clean(item) for item in value])
    return value


def cut(text: str, limit: int, advice: str = "") -> str:
    """Shorten `text` to `limit` characters, saying how much is missing."""
    if len(text) <= limit:
        return text
    return f"{text[:limit]}...[truncated {len(text) - limit} chars{advice}]"


def to_json(value: Any) -> str:
    """JSON for a model or a person to read: any script stays as it is."""
    return json.dumps(value, ensure_ascii=False, default=str)

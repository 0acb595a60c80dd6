"""Makes untrusted text and JSON safe to store, and limits their size."""

import json
import math
import re
import unicodedata
from typing import Any, TypeVar, cast

Json = dict[str, Any]
T = TypeVar("T")

MAX_NESTING = 64
MAX_VALUES = 2_000_000
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_ACCENTS = re.compile("[\u0300-\u036f]")


def clean(value: T) -> T:
    """Replace what PostgreSQL refuses throughout a JSON value: NUL, lone surrogates, NaN."""
    if isinstance(value, str):
        if not _UNSTORABLE.search(value):
            return value
        # The halves of an emoji that came in two pieces are joined again.
        joined = value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return cast(T, joined.replace("\x00", "\ufffd"))
    if isinstance(value, dict):
        return cast(T, {clean(key): clean(item) for key, item in value.items()})
    if isinstance(value, list | tuple):
        return cast(T, [clean(item) for item in value])
    return cast(T, None) if isinstance(value, float) and not math.isfinite(value) else value


def from_json(text: str | bytes) -> Any:
    """Parse JSON into a value that both databases can store. Raises `ValueError`."""
    if len(text) > MAX_VALUES and _has_too_many_values(text):
        raise ValueError(f"it has more than {MAX_VALUES:,} values")
    too_deep = ValueError(f"it is nested more than {MAX_NESTING} levels deep")
    try:
        value = json.loads(text, parse_float=_finite, parse_constant=_finite)
    except RecursionError:
        raise too_deep from None
    level = [value]
    for _ in range(MAX_NESTING + 1):
        level = [
            inner
            for outer in level
            if isinstance(outer, dict | list)
            for inner in (outer.values() if isinstance(outer, dict) else outer)
        ]
        if not level:
            return clean(value)
    raise too_deep


def _has_too_many_values(text: str | bytes) -> bool:
    """Count before parsing, because a parsed `[]` takes thirty times its length in memory."""

    def too_many(marks: str) -> bool:
        return sum(map(marks.count, ",[{")) > MAX_VALUES

    text = text if isinstance(text, str) else text.decode("latin-1")
    return too_many(text) and too_many(_STRING.sub("", text))


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:40]} is not a finite number")
    return number


def cut(text: str, limit: int, advice: str = "") -> str:
    """Truncate `text` to `limit` characters, saying how much is missing."""
    if len(text) <= limit:
        return text
    return f"{text[:limit]}...[truncated {len(text) - limit} chars{advice}]"


def fold(text: str) -> str:
    """`text` without letter case and accents, in any script. Neither database does this itself."""
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", text)).casefold()
    return plain.replace("\u0131", "i")  # The Turkish dotless i, whose capital is I.


def to_json(value: Any) -> str:
    """Return JSON for a model or a person to read, with non-ASCII text unescaped."""
    return json.dumps(value, ensure_ascii=False, default=str)

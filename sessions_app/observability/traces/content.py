"""Message content in the shapes of the GenAI conventions, masked and cut to size."""

from collections.abc import Iterable

from omnigent.core.text import Json, clean, to_json
from sessions_app.agents import masking

MAX_CONTENT = 16_000  # Characters of text in one attribute.
MAX_PARTS = 100
LOOKAHEAD = 1000  # A secret that the cut would split must still be recognized.
CUT = "...[truncated]"
TEXT_FIELDS = ("content", "arguments", "response")


def text(value: str, limit: int = MAX_CONTENT) -> str:
    masked = masking.mask_text(clean(value[: limit + LOOKAHEAD]))
    return masked if max(len(value), len(masked)) <= limit else masked[:limit] + CUT


def text_part(value: str) -> Json:
    return {"type": "text", "content": value}


def messages(newest_first: Iterable[tuple[str, Json]], finish_reason: str | None = None) -> str:
    """The latest of these roles and parts that fit, as a JSON list of messages, oldest first."""
    found: list[Json] = []
    room = MAX_CONTENT
    ending = {"finish_reason": finish_reason} if finish_reason else {}
    for number, (role, part) in enumerate(newest_first):
        if room <= 0 or number == MAX_PARTS:
            break
        texts = {name: text(part[name], room) for name in TEXT_FIELDS if name in part}
        room -= sum(map(len, texts.values()))
        if not (found and role == found[0]["role"] == "assistant"):
            found.insert(0, {"role": role, "parts": [], **ending})
        found[0]["parts"].insert(0, clean(part | texts))
    return to_json(found)


def exchange(asked: Iterable[str], answer: str | None) -> Json:
    """The attributes for what an agent was asked, newest first, and for its answer."""
    heard = [("user", text_part(each)) for each in asked]
    said = [("assistant", text_part(answer))] if answer else []
    return {
        "gen_ai.input.messages": messages(heard) if heard else None,
        "gen_ai.output.messages": messages(said, "stop") if said else None,
    }

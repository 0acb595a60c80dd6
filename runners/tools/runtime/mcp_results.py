"""Converts what an MCP server sends into what a model or a user reads."""

from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from omnigent.core.text import Json, from_json, to_json

StoreImage = Callable[[str, bytes], str]

WRONG_ENDPOINT = (
    "Check the url. If the server has only the old SSE transport (often at /sse), use its "
    "Streamable HTTP endpoint (often /mcp), or run it through a stdio bridge with `command`."
)
ADVICE = {
    401: "The key is missing or wrong. Set `headers`, such as `Authorization: Bearer KEY`. "
    "OAuth sign-in is not supported.",
    403: "The credentials in `headers` are not allowed to do this.",
    404: WRONG_ENDPOINT,
    405: WRONG_ENDPOINT,
    429: "Its rate limit was reached. Try again later.",
}


def http_failure(status: int) -> str:
    phrase = next((each.phrase for each in HTTPStatus if each == status), "")
    advice = ADVICE.get(status, "Check the url, and the server's log.")
    return f"it answered HTTP {f'{status} {phrase}'.strip()}. {advice}"


def fix_listing(result: Json) -> Json:
    """Repairs or drops malformed tools, since the SDK would refuse the whole list for one."""
    tools = []
    for tool in result.get("tools") or ():
        if isinstance(tool, dict) and isinstance(tool.get("name"), str):
            schema, description = tool.get("inputSchema"), tool.get("description")
            given = schema.items() if isinstance(schema, dict) else ()
            schema = {key: value for key, value in given if value is not None}
            if not isinstance(schema.get("properties", {}), dict):
                del schema["properties"]
            if not isinstance(schema.get("required", []), list):
                del schema["required"]
            tools.append(
                {
                    "name": tool["name"],
                    "description": description if isinstance(description, str) else "",
                    "inputSchema": schema | {"type": "object"},
                }
            )
    return result | {"tools": tools}


def output(result: Any, store_image: StoreImage) -> str:
    """Returns a call's content, and then its structured content unless that says the same."""
    texts = [_block(block, store_image) for block in result.content]
    structured = result.structured_content
    if structured is not None and not _says_the_same(texts, structured):
        texts.append(to_json(structured))
    return "\n".join(filter(None, texts))


def _block(block: Any, store_image: StoreImage) -> str:
    content = getattr(block, "resource", block)
    if (text := getattr(content, "text", None)) is not None:
        return text
    media_type = (getattr(content, "mime_type", None) or "").lower().replace("/jpg", "/jpeg")
    data = getattr(content, "data", None) or getattr(content, "blob", None)
    if data and media_type.startswith("image/"):
        with suppress(ValueError):
            return store_image(media_type, b64decode(data.rpartition(",")[2]))
    facts = (getattr(content, "uri", None), media_type)
    return f"[{block.type}: {' '.join(str(fact) for fact in facts if fact)}]"


def _says_the_same(texts: list[str], structured: Any) -> bool:
    """SDKs wrap a value that is not an object under one key, and send a list as many blocks."""
    values = [structured]
    if isinstance(structured, dict) and structured.keys() in ({"result"}, {"content"}):
        values += structured.values()
    return any(
        any(_spells(text, value) for text in texts)
        or (
            isinstance(value, list)
            and len(value) == len(texts) > 0
            and all(map(_spells, texts, value))
        )
        for value in values
    )


def _spells(text: str, value: Any) -> bool:
    with suppress(ValueError):
        return bool(text == value or from_json(text) == value)
    return False

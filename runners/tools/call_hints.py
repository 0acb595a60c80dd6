"""Tells a model how to call a tool, after it has sent the wrong arguments."""

from typing import Any

from omnigent.core.text import Json, cut, to_json

MAX_DEPTH = 4  # An MCP server's schema can be recursive, or very large.
MAX_CHARS = 1500


def hint(name: str, schema: Json, example: Json | None = None) -> str:
    """Lists the allowed arguments, and shows a call with the required ones."""
    allowed = cut(_members(schema, schema, 0), MAX_CHARS) or "none"
    call = to_json(_example(schema | {"type": "object"}, schema, "", 0) | (example or {}))
    return f"Allowed arguments: {allowed}. A correct call: {name}({cut(call, MAX_CHARS)})"


def lacks_required(schema: Json, arguments: Json) -> bool:
    return any(name not in arguments for name in _required(schema))


def _required(schema: Json) -> list[str]:
    names = schema.get("required")
    return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []


def _properties(schema: Json) -> Json:
    return found if isinstance(found := schema.get("properties"), dict) else {}


def _options(schema: Any, root: Json) -> list[Json]:
    """Returns the schemas that a value can match, with references resolved and without null."""
    if not isinstance(schema, dict):
        return [{}]
    branches = schema.get("anyOf") or schema.get("oneOf")
    options: list[Json] = []
    for option in branches[:10] if isinstance(branches, list) else [schema]:
        if isinstance(option, dict) and isinstance(reference := option.get("$ref"), str):
            option = root
            for key in reference.split("/")[1:]:
                option = option.get(key) if isinstance(option, dict) else None
        if isinstance(option, dict) and _type(option) != "null":
            options.append(option)
    return options or [{}]


def _type(schema: Json) -> str:
    kind = schema.get("type") or ("object" if _properties(schema) else "any")
    return str(next((k for k in kind if k != "null"), "null") if isinstance(kind, list) else kind)


def _choices(schema: Json) -> list[Any]:
    choices = [schema["const"]] if "const" in schema else schema.get("enum")
    return choices if isinstance(choices, list) else []


def _members(schema: Json, root: Json, depth: int) -> str:
    required, text = _required(schema), ""
    for name, member in _properties(schema).items():
        if len(text) > MAX_CHARS:
            break
        kinds = " or ".join(_describe(option, root, depth + 1) for option in _options(member, root))
        text += f", {name} ({'required, ' if name in required else ''}{kinds})"
    return text.removeprefix(", ")


def _describe(schema: Json, root: Json, depth: int) -> str:
    if choices := _choices(schema):
        return f"one of {to_json(choices)}"
    if _properties(schema) and depth < 2:
        return f"object with {_members(schema, root, depth)}"
    if _type(schema) == "array" and depth < MAX_DEPTH:
        return f"array of {_describe(_options(schema.get('items'), root)[0], root, depth + 1)}"
    bounds = (f" {key} {schema[key]}" for key in ("minimum", "maximum") if key in schema)
    return _type(schema) + "".join(bounds)


def _example(schema: Json, root: Json, name: str, depth: int) -> Any:
    def of(member: Any, name: str) -> Any:
        return _example(_options(member, root)[0], root, name, depth + 1)

    if choices := _choices(schema) if depth else []:
        return choices[0]
    match _type(schema):
        case "object":
            names = _required(schema)[: 40 if depth == 0 else 8] if depth < MAX_DEPTH else []
            return {key: of(_properties(schema).get(key), key) for key in names}
        case "array":
            return [of(schema.get("items"), name)] if depth < MAX_DEPTH else []
        case "integer" | "number":
            return schema.get("minimum") or 1
        case "boolean":
            return True
    return f"<{name}>"

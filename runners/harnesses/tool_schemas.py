"""Rewrites a tool's JSON Schema to a form that providers accept.

Only the model sees the result, so it may allow more than the original. The tool itself still
validates its arguments.
"""

from collections.abc import Iterator
from typing import Any

from omnigent.core.text import Json

TYPES = {"object", "array", "string", "number", "integer", "boolean", "null"}
UNIONS = ("oneOf", "anyOf", "allOf")
NOT_AT_ROOT = {*UNIONS, "$ref", "enum", "const", "not", "if", "then", "else"}
SCHEMA_MAPS = ("properties", "patternProperties", "$defs", "definitions")
MAX_DEPTH = 32
MAX_BRANCHES = 1000  # Of the root's unions, and of a simplified schema, after following `$ref`.


def normalize(schema: Any) -> Json:
    """Returns an object schema with no union at its root. A valid schema keeps its meaning.

    Raises `ValueError` if the arguments cannot be an object, or are nested too deeply.
    """
    if not isinstance(schema, dict):
        raise ValueError("its schema is not a JSON object")
    schema = _repair(schema, schema, 0)
    if not _allows_object(schema):
        raise ValueError("its schema does not describe an object")
    properties, required = _merge(schema, schema, (), iter(range(MAX_BRANCHES)))
    root = {key: value for key, value in schema.items() if key not in NOT_AT_ROOT}
    root |= {"type": "object", "properties": properties}
    if required or "required" in root:
        root["required"] = [name for name in dict.fromkeys(required) if name in properties]
    if UNIONS & schema.keys() or "$ref" in schema:
        return _repair(root, root, 0)  # A reference into a merged union now leads nowhere.
    return root


def simplify(schema: Json) -> Json:
    """Returns a normalized schema with only the basic keywords, which every server has."""
    return _basic(schema, schema, (), iter(range(MAX_BRANCHES)))


def _repair(node: Any, root: Json, depth: int) -> Json:
    if depth > MAX_DEPTH:
        raise ValueError(f"its schema is nested more than {MAX_DEPTH} levels deep")
    if not isinstance(node, dict):
        return {}
    fixed = dict(_valid_keywords(node, root, depth + 1))
    if "array" in _types(fixed) and "items" not in fixed:
        members = _distinct(fixed.get("prefixItems", []))
        fixed["items"] = _any_of(members) if members else {}
    if "required" in fixed and "properties" in fixed and depth:
        fixed["required"] = [name for name in fixed["required"] if name in fixed["properties"]]
    return fixed


def _valid_keywords(node: Json, root: Json, depth: int) -> Iterator[tuple[str, Any]]:
    for key, value in node.items():
        if key in SCHEMA_MAPS:
            if isinstance(value, dict):
                yield key, {name: _repair(each, root, depth) for name, each in value.items()}
        elif key in (*UNIONS, "prefixItems", "items") and isinstance(value, list):
            if value:
                name = "prefixItems" if key == "items" else key  # Draft 4's form of a tuple.
                yield name, [_repair(each, root, depth) for each in value]
        elif key == "items" or (key == "additionalProperties" and isinstance(value, dict)):
            yield key, _repair(value, root, depth)
        elif _is_valid(key, value, root):
            yield key, value


def _is_valid(key: str, value: Any, root: Json) -> bool:
    match key:
        case "type":
            names = value if isinstance(value, list) else [value]
            return bool(names) and all(isinstance(name, str) and name in TYPES for name in names)
        case "required":
            return isinstance(value, list) and all(isinstance(name, str) for name in value)
        case "enum":
            return isinstance(value, list) and bool(value)
        case "description" | "title" | "pattern" | "format":
            return isinstance(value, str)
        case "exclusiveMinimum" | "exclusiveMaximum":
            return isinstance(value, int | float) and not isinstance(value, bool)
        case "$ref":
            return _target(value, root) is not None
        case "oneOf" | "anyOf" | "allOf" | "prefixItems":
            return False  # Not a list.
    return value is not None or key in ("default", "const")


def _target(reference: Any, root: Json) -> Json | None:
    if not isinstance(reference, str) or not reference.startswith("#"):
        return None
    node: Any = root
    for step in reference.split("/")[1:]:
        if isinstance(node, list):
            node = {str(index): each for index, each in enumerate(node)}
        if not isinstance(node, dict):
            return None
        node = node.get(step.replace("~1", "/").replace("~0", "~"))
    return node if isinstance(node, dict) and (reference == "#" or "/" in reference) else None


def _types(node: Json) -> list[str]:
    declared = node.get("type", [])
    return [declared] if isinstance(declared, str) else declared


def _allows_object(node: Json) -> bool:
    return "type" not in node or "object" in _types(node)


def _distinct(schemas: list[Json]) -> list[Json]:
    return [schema for index, schema in enumerate(schemas) if schema not in schemas[:index]]


def _any_of(schemas: list[Json]) -> Json:
    return schemas[0] if len(schemas) == 1 else {"anyOf": schemas}


def _follow(node: Json, root: Json, seen: tuple[str, ...]) -> tuple[Json, tuple[str, ...]]:
    """Replace `$ref` with its target, except in a cycle. Also returns the references followed."""
    while (reference := node.get("$ref")) and reference not in seen:
        own = {key: value for key, value in node.items() if key != "$ref"}
        node, seen = _repair(_target(reference, root), root, 1) | own, (*seen, reference)
    return node, seen


def _merge(
    node: Json, root: Json, seen: tuple[str, ...], budget: Iterator[int]
) -> tuple[Json, list[str]]:
    """Returns the properties of `node` and of all its branches, and the names always required."""
    if next(budget, None) is None or len(seen) > MAX_DEPTH:
        raise ValueError("its schema has too many alternatives")
    node, seen = _follow(node, root, seen)
    options = {name: [schema] for name, schema in node.get("properties", {}).items()}
    required = list(node.get("required", []))
    for union in UNIONS:
        branches = [
            _merge(branch, root, seen, budget)
            for branch in filter(_allows_object, node.get(union, []))
        ]
        for properties, names in branches:
            for name, schema in properties.items():
                options.setdefault(name, []).append(schema)
            required += [
                name
                for name in names
                if union == "allOf" or all(name in others for _, others in branches)
            ]
    return {name: _any_of(_distinct(found)) for name, found in options.items()}, required


def _basic(node: Json, root: Json, seen: tuple[str, ...], budget: Iterator[int]) -> Json:
    if next(budget, None) is None or len(seen) > MAX_DEPTH:
        return {"type": "object", "properties": {}}
    node, seen = _follow(node, root, seen)
    branches = [branch for union in UNIONS for branch in node.get(union, [])]
    if first := next((branch for branch in branches if _types(branch) != ["null"]), None):
        own = {key: value for key, value in node.items() if key not in UNIONS}
        return _basic(first | own, root, seen, budget)
    implied = "object" if "properties" in node or "$ref" in node else "string"
    basic: Json = {"type": next((name for name in _types(node) if name != "null"), implied)}
    basic |= {key: node[key] for key in ("description", "title", "default") if key in node}
    if "enum" in node and all(isinstance(value, str) for value in node["enum"]):
        basic["enum"] = node["enum"]
    if basic["type"] == "array":
        basic["items"] = _basic(node.get("items", {}), root, seen, budget)
    if basic["type"] == "object":
        members = node.get("properties", {})
        basic["properties"] = {name: _basic(v, root, seen, budget) for name, v in members.items()}
        if "required" in node:
            basic["required"] = [name for name in node["required"] if name in members]
    return basic

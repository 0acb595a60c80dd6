"""Checking a JSON Schema that a user has written, before anything is validated against it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from omnigent.core.text import Json

Path = tuple[str | int, ...]


class Problem(NamedTuple):
    path: Path
    cause: str


def find_problem(schema: Json) -> Problem | None:
    """None if the schema is valid, and each `$ref` points inside it."""
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.validators import validator_for
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    try:
        dialect = validator_for(schema, Draft202012Validator)
        dialect.check_schema(schema)
    except SchemaError as error:
        cause = f"is not valid in a JSON Schema: {error.message[:200]}"
        return Problem(tuple(error.absolute_path), cause)
    except (AttributeError, OverflowError, RecursionError, TypeError, ValueError):
        return Problem((), "is not a usable JSON Schema")

    for path, reference in _references(schema, ()):
        if not reference.startswith("#"):
            return Problem(path, "must start with #: remote schemas are not fetched")
        try:
            Registry().resolver_with_root(DRAFT202012.create_resource(schema)).lookup(reference)
        except (AttributeError, TypeError, Unresolvable, ValueError):
            return Problem(path, "points to nothing in this schema")
    try:
        dialect(schema, registry=Registry()).is_valid({})
    except (AttributeError, RecursionError, TypeError, Unresolvable):
        return Problem((), "has a $ref that never reaches a schema")
    return None


def _references(value: Any, path: Path) -> Iterator[tuple[Path, str]]:
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            if key in ("$ref", "$dynamicRef", "$recursiveRef") and isinstance(inner, str):
                yield (*path, key), inner
            yield from _references(inner, (*path, key))

"""JSON Schemas that an author writes: tool parameters and a sub-agent's output."""

from typing import Any

from sessions_app.agents.section import Section


def read_schema(section: Section, key: str) -> dict[str, Any] | None:
    """A valid schema whose references all lead somewhere within itself."""
    schema = section.get(key, dict[str, Any])
    if schema is None:
        return None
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
        raise section.refusal((key, *error.absolute_path), cause) from None
    except (AttributeError, OverflowError, RecursionError, TypeError, ValueError):
        raise section.refusal(key, "is not a usable JSON Schema") from None

    for path, node in section.node.get(key).walk((key,)):
        if path[-1] in ("$ref", "$dynamicRef", "$recursiveRef") and isinstance(node.value, str):
            if not node.value.startswith("#"):
                raise section.refusal(path, "must start with #: remote schemas are not fetched")
            try:
                root = DRAFT202012.create_resource(schema)
                Registry().resolver_with_root(root).lookup(node.value)
            except (AttributeError, TypeError, Unresolvable, ValueError):
                raise section.refusal(path, "points to nothing in this schema") from None
    try:
        dialect(schema, registry=Registry()).is_valid({})
    except (AttributeError, RecursionError, TypeError, Unresolvable):
        raise section.refusal(key, "has a $ref that never reaches a schema") from None
    return schema

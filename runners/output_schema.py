"""Validates a sub-agent's answer against its `output_schema`."""

import re

from omnigent.core.text import Json, cut, from_json, to_json

_FENCED = re.compile(r"```(?:json)?\s*\n(.*)```", re.DOTALL | re.IGNORECASE)


def instructions(schema: Json) -> str:
    return f"Your final answer must be JSON alone, valid for this JSON Schema:\n{to_json(schema)}"


def check(schema: Json | None, answer: str) -> tuple[str, str | None]:
    """Returns the answer without its code fence, and the validation error or None."""
    if schema is None:
        return answer, None
    from jsonschema import exceptions, validators
    from referencing import Registry

    fenced = _FENCED.fullmatch(answer.strip())
    answer = (fenced[1] if fenced else answer).strip()
    try:
        value = from_json(answer)
    except ValueError as error:
        return answer, f"it is not JSON: {error}"
    validator = validators.validator_for(schema)(schema, registry=Registry())  # Fetches nothing.
    problem = exceptions.best_match(validator.iter_errors(value))
    return answer, cut(f"at {problem.json_path}: {problem.message}", 1000) if problem else None

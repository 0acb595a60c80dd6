from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from runners.harnesses.tool_schemas import normalize, simplify
from sessions_app.agents.signatures import Signature

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


def test_a_good_schema_is_sent_as_it_is():
    tags = {"type": "array", "items": TEXT, "default": None}
    schema = {"type": "object", "properties": {"type": TEXT, "items": tags}, "required": ["type"]}
    assert normalize(schema) == schema


def test_alternatives_at_the_root_are_merged():
    by_id = {"properties": {"kind": {"const": "id"}, "id": NUMBER}, "required": ["kind", "id"]}
    by_name = {"properties": {"kind": {"const": "name"}, "name": TEXT}, "required": ["kind"]}

    merged = normalize({"oneOf": [by_id, {"$ref": "#/$defs/B"}], "$defs": {"B": by_name}})

    kinds = {"anyOf": [{"const": "id"}, {"const": "name"}]}
    assert merged["properties"] == {"kind": kinds, "id": NUMBER, "name": TEXT}
    assert merged["required"] == ["kind"]


def test_a_python_tuple_gets_items():
    def move(to: tuple[int, int]): ...

    assert normalize(Signature(move).schema())["properties"]["to"]["items"] == NUMBER


def nested(depth):
    return {"properties": {"a": nested(depth - 1)}} if depth else TEXT


def doubling(levels):
    def level(number):
        return {"anyOf": [{"$ref": f"#/$defs/{number + 1}"}] * 2}

    return level(-1) | {"$defs": {str(number): level(number) for number in range(levels)}}


@pytest.mark.parametrize("schema", [TEXT, [], nested(40), doubling(30)])
def test_a_schema_that_cannot_be_used_says_why(schema):
    with pytest.raises(ValueError, match="its schema"):
        normalize(schema)


WORDS = "type properties items prefixItems required enum oneOf anyOf allOf $ref $defs description a"
KEYWORDS = st.sampled_from(WORDS.split())
ATOMS = st.sampled_from([None, True, 1, "a", "object", "array", "#", "#/$defs/a", "#/oneOf/0"])
VALUES = st.recursive(
    ATOMS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYWORDS, inner, max_size=4)
)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.dictionaries(KEYWORDS, VALUES, max_size=5))
def test_any_schema_becomes_a_valid_one_or_is_refused(schema):
    with suppress(ValueError):
        normalized = normalize(schema)
        Draft202012Validator.check_schema(normalized)
        Draft202012Validator.check_schema(simplify(normalized))

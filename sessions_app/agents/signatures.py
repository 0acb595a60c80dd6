"""Builds a JSON Schema from a function's parameters, and validates a model's arguments."""

import inspect
from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any

from pydantic import BaseModel, Field, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from omnigent.core.errors import Invalid
from omnigent.core.text import Json
from sessions_app.content import explain


class InvalidArguments(Invalid):
    """A model's arguments do not fit the tool. The model is also shown a correct call."""


class _CompactSchema(GenerateJsonSchema):
    """Omits titles and nulls, which cost tokens and which some providers refuse."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: Any) -> Json:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> Json:
        made = super().default_schema(schema)
        return {key: value for key, value in made.items() if (key, value) != ("default", None)}


def _inline_refs(schema: Any, definitions: Json, within: tuple[str, ...] = ()) -> Any:
    """Replaces each `$ref` with its target. A recursive one becomes a plain object."""
    if isinstance(schema, list):
        return [_inline_refs(part, definitions, within) for part in schema]
    if not isinstance(schema, dict):
        return schema
    if isinstance(reference := schema.get("$ref"), str):
        name = reference.rpartition("/")[2]
        named = {"type": "object"} if name in within else definitions[name]
        schema, within = named | schema, (*within, name)
        del schema["$ref"]
        schema.pop("title", None)
    return {key: _inline_refs(part, definitions, within) for key, part in schema.items()}


def _without(value: Any, paths: list[tuple[str | int, ...]]) -> Any:
    """Removes the empty members at these paths. A path may also name a union's branches."""
    if isinstance(value, list):
        return [_without(each, _below(paths, at)) for at, each in enumerate(value)]
    if not isinstance(value, dict):
        return value
    return {
        key: _without(member, _below(paths, key))
        for key, member in value.items()
        if not (member in (None, "", []) and _below(paths, key))
    }


def _below(paths: list[tuple[str | int, ...]], step: str | int) -> list[tuple[str | int, ...]]:
    return [path[path.index(step) + 1 :] for path in paths if step in path]


class Signature:
    def __init__(self, function: Callable[..., Any], hidden: Collection[str] = ()) -> None:
        self._function, self._hidden = function, hidden

    @cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        found = inspect.signature(self._function, eval_str=True).parameters.values()
        variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
        return [p for p in found if p.name not in self._hidden and p.kind not in variadic]

    @cached_property
    def _model(self) -> type[BaseModel]:
        # Fields use aliases, because a parameter may have a name that a pydantic field cannot.
        fields: dict[str, Any] = {
            f"p{number}": (
                Any if p.annotation is p.empty else p.annotation,
                Field(... if p.default is p.empty else p.default, alias=p.name),
            )
            for number, p in enumerate(self._parameters)
        }
        return create_model("Arguments", **fields)

    @cached_property
    def _schema(self) -> Json:
        made = self._model.model_json_schema(schema_generator=_CompactSchema)
        del made["title"]
        return _inline_refs(made, made.pop("$defs", {}))

    def required(self) -> list[str]:
        return [p.name for p in self._parameters if p.default is p.empty]

    def schema(self) -> Json:
        return self._schema

    def check(self, arguments: Json, *, lenient: bool = False) -> Json:
        """Converts the arguments to the function's types, or raises `Invalid`. Null means unset.

        If `lenient`, so does any null, "" or [] that is refused: models fill in every argument.
        """
        optional = {p.name for p in self._parameters if p.default is not p.empty}
        given = {k: v for k, v in arguments.items() if v is not None or k not in optional}
        try:
            checked = self._model.model_validate(given)
        except ValidationError as error:
            refused = [each["loc"] for each in error.errors() if each["input"] in (None, "", [])]
            if lenient and (trimmed := _without(given, refused)) != given:
                return self.check(trimmed)
            raise InvalidArguments(f"invalid arguments: {explain(error)}") from None
        return {p.name: value for p, (_, value) in zip(self._parameters, checked, strict=True)}

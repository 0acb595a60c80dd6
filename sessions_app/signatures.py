"""A function's parameters as a JSON Schema for a model, and the model's arguments checked by it."""

import inspect
from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any

from pydantic import BaseModel, Field, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from omnigent.core.errors import Invalid
from omnigent.core.text import Json
from sessions_app.content import explain


class _Plain(GenerateJsonSchema):
    """Without titles and nulls, which cost tokens and which some providers refuse."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: Any) -> Json:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> Json:
        made = super().default_schema(schema)
        return {key: value for key, value in made.items() if (key, value) != ("default", None)}


def _inlined(schema: Any, definitions: Json, within: tuple[str, ...] = ()) -> Any:
    """References replaced by what they name; one that refers to itself, by any object."""
    if isinstance(schema, list):
        return [_inlined(part, definitions, within) for part in schema]
    if not isinstance(schema, dict):
        return schema
    if isinstance(reference := schema.get("$ref"), str):
        name = reference.rpartition("/")[2]
        named = {"type": "object"} if name in within else definitions[name]
        schema, within = named | schema, (*within, name)
        del schema["$ref"]
        schema.pop("title", None)
    return {key: _inlined(part, definitions, within) for key, part in schema.items()}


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
        # By alias, since a parameter may have a name that a pydantic field cannot.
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
        made = self._model.model_json_schema(schema_generator=_Plain)
        del made["title"]
        return _inlined(made, made.pop("$defs", {}))

    def schema(self) -> Json:
        return self._schema

    def check(self, arguments: Json) -> Json:
        """The arguments as the function's types. Raises `Invalid`. A null takes the default."""
        optional = {p.name for p in self._parameters if p.default is not p.empty}
        given = {k: v for k, v in arguments.items() if v is not None or k not in optional}
        try:
            checked = self._model.model_validate(given)
        except ValidationError as error:
            raise Invalid(f"invalid arguments: {explain(error)}") from None
        return {p.name: value for p, (_, value) in zip(self._parameters, checked, strict=True)}

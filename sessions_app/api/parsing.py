"""Parses and validates requests. Text is cleaned here, once, as it enters."""

from functools import cache
from typing import IO, Any

from rest_framework import serializers
from rest_framework.parsers import BaseParser

from omnigent.core.errors import Invalid
from omnigent.core.text import Json, from_json

MAX_ENTRIES = 10_000  # For a list or an object whose field sets no `max_length`.


def read_json(text: str | bytes, what: str) -> Any:
    try:
        return from_json(text)
    except ValueError as error:
        raise Invalid(f"{what} is not valid JSON: {error}") from None


class CleanJsonParser(BaseParser):
    media_type = "application/json"

    def parse(self, stream: IO[Any], media_type: Any = None, parser_context: Any = None) -> Any:
        return read_json(stream.read(), "The body")


class InputSerializer(serializers.Serializer[Any]):
    """The base serializer for request bodies and query strings."""

    @property
    def fields(self) -> Any:
        """Shared by all instances, because DRF would copy every field for each request."""
        return self._bound_fields()

    @classmethod
    @cache
    def _bound_fields(cls) -> Any:
        return super(InputSerializer, cls()).fields

    @classmethod
    def read(cls, data: Any, place: str = "body") -> Json:
        """Returns the validated data. Raises `ValidationError`, which becomes a 422."""
        shape = cls(data=data)
        if not shape.is_valid():
            raise serializers.ValidationError({place: shape.errors})
        return shape.validated_data

    def to_internal_value(self, data: Any) -> Json:
        """Checks lengths first, because DRF does so only after validating every entry."""
        for key, value in data.items() if isinstance(data, dict) else ():
            if isinstance(value, list | dict) and key in self.fields:
                limit = getattr(self.fields[key], "max_length", None) or MAX_ENTRIES
                if len(value) > limit and not isinstance(self.fields[key], serializers.CharField):
                    problem = {key: [f"It may have at most {limit:,} entries."]}
                    raise serializers.ValidationError(problem, code="max_length")
        return super().to_internal_value(data)

    @classmethod
    def warnings(cls, data: Any, place: str = "body") -> list[str]:
        """Returns a warning for each unknown key of `data` that is not null."""
        ignored = (key for key in data if key not in cls._declared_fields and data[key] is not None)
        return [f"{place}: {key[:130]} has no effect on this server" for key in ignored][:100]


class StrictSerializer(InputSerializer):
    """Rejects unknown keys."""

    def to_internal_value(self, data: Any) -> Json:
        if isinstance(data, dict) and (unknown := set(data) - set(self.fields)):
            problems = {key: ["There is no such field."] for key in sorted(unknown)}
            raise serializers.ValidationError(problems, code="extra_forbidden")
        return super().to_internal_value(data)


class Text(serializers.CharField):
    """A `CharField` that keeps whitespace, and does not accept a number as a string."""

    def __init__(self, max_length: int | None = 200, **options: Any) -> None:
        super().__init__(max_length=max_length, trim_whitespace=False, **options)

    def to_internal_value(self, data: Any) -> str:
        return data if isinstance(data, str) else self.fail("invalid")


def optional_text(max_length: int | None = 200) -> Text:
    return Text(max_length, required=False, allow_null=True, allow_blank=True)

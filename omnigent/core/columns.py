"""Converts between a model's values and a statement's, with the choices made once per column."""

import json
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from django.db import DEFAULT_DB_ALIAS, models
from django.db.models.base import ModelState
from django.db.models.expressions import Col
from pydantic_core import from_json

from omnigent.core.db import database
from omnigent.core.fields import QuickJSONField

Convert = Callable[[Any], Any]


@lru_cache(maxsize=64)
def timestamp(moment: datetime) -> Any:
    """The rows of one transaction share their time, so it is converted once."""
    return database().ops.adapt_datetimefield_value(moment)


class Writer:
    """Turns the values of these fields into a statement's parameters."""

    def __init__(self, fields: Sequence[Any]) -> None:
        self._columns = [(field.attname, _plain_type(field), _encoder(field)) for field in fields]

    def __call__(self, values: dict[str, Any]) -> list[Any]:
        return [
            value if (value := values[name]) is None or type(value) is plain else encode(value)
            for name, plain, encode in self._columns
        ]


def _plain_type(field: Any) -> type | None:
    """The type of value that the field would pass to the database as it is."""
    if type(field) is models.ForeignKey:
        return _plain_type(field.target_field)
    if type(field) in (models.CharField, models.TextField):
        return str
    if isinstance(field, models.IntegerField):
        return int
    return bool if isinstance(field, models.BooleanField) else None


def _encoder(field: Any) -> Convert:
    def encode(value: Any) -> Any:
        if type(value) is datetime and value.tzinfo is UTC:
            return timestamp(value)
        if isinstance(value, models.TextChoices):
            return str(value)
        return field.get_db_prep_save(value, database())

    is_json = type(field) in (models.JSONField, QuickJSONField) and field.encoder is None
    return _to_json if is_json else encode


def _to_json(value: Any) -> str:
    return "{}" if value == {} else json.dumps(value)


def _from_json(text: str) -> Any:
    return {} if text == "{}" else json.loads(text)


def decoders(compiler: Any) -> list[tuple[int, Convert]]:
    """For each selected column that needs it, its index and what converts a value that is set."""
    by_index = compiler.get_converters([column for column, *_ in compiler.select])
    return [(index, _decoder(*found)) for index, found in by_index.items()]


def _decoder(converters: list[Any], column: Any) -> Convert:
    def decode(value: Any) -> Any:
        for convert in converters:
            value = convert(value, column, backend)
        return value

    backend = database()  # Converters read only its settings.
    kind = type(column.target) if isinstance(column, Col) else None
    if kind is models.JSONField and column.target.decoder is None:
        return _from_json
    if kind is models.DateTimeField and backend.vendor == "sqlite":
        return lambda moment: moment.replace(tzinfo=UTC)
    if kind is QuickJSONField:
        return from_json
    return bool if kind is models.BooleanField else decode


def instance_factory(selected: dict[str, Any], compiler: Any) -> Callable[[list[Any]], Any]:
    """What `Model.from_db` does, without its signals and a descriptor call for each field.

    `selected` is the compiler's `klass_info`, or that of a model in `select_related`.
    """
    model, own = selected["model"], selected["select_fields"]
    names = [compiler.select[index][0].target.attname for index in own]
    key, first, end = own[names.index(model._meta.pk.attname)], own[0], own[-1] + 1
    related = [
        (other["local_setter"], instance_factory(other, compiler))
        for other in selected.get("related_klass_infos", ())
    ]

    def instance(values: list[Any]) -> Any:
        if values[key] is None:
            return None
        row = model.__new__(model)
        row._state = state = ModelState()
        state.adding, state.db = False, DEFAULT_DB_ALIAS
        vars(row).update(zip(names, values[first:end], strict=True))
        for set_on, other in related:
            set_on(row, other(values))
        return row

    return instance

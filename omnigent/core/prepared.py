"""Statements that every turn runs, compiled to SQL once.

Building a queryset's SQL takes the ORM longer than the database takes to run it.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime
from functools import cache, lru_cache
from typing import Any, Generic, TypeVar

from django.db import DEFAULT_DB_ALIAS, DatabaseError, models
from django.db.models import query as orm
from django.db.models.base import ModelState

from omnigent.core import columns
from omnigent.core.columns import Writer, timestamp
from omnigent.core.db import database

Row = TypeVar("Row")
Model = TypeVar("Model", bound=models.Model)

BATCH = 500


def _fetch(sql: str, parameters: Sequence[Any]) -> list[Any]:
    backend = database()
    with backend.wrap_database_errors:
        return backend.execute_prepared(sql, parameters).fetchall()


def _execute(sql: str, parameters: Sequence[Any]) -> int:
    """Returns the number of rows that the statement changed."""
    backend = database()
    with backend.wrap_database_errors:
        return backend.execute_prepared(sql, parameters).rowcount


class _Placeholder(models.Expression):
    """Marks where an argument goes, in the query and in its compiled parameters."""

    def __init__(self, number: int) -> None:
        super().__init__(models.Field())
        self.number = number

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        return "%s", (self,)


class prepared(Generic[Row]):  # noqa: N801
    """Decorates a function that builds a queryset. Calling the result returns the rows.

    A positional argument may only be compared with a column, and is never None. A keyword argument
    is a constant, such as a state, and the query is compiled once for each of its values.
    """

    def __init__(self, build: Callable[..., models.QuerySet[Any, Row]]) -> None:
        self._build = build
        self._compiled = lru_cache(maxsize=64)(self._compile)

    def __call__(self, *arguments: str | int | datetime, **shape: Any) -> list[Row]:
        sql, order, decoders, make = self._compiled(len(arguments), **shape)
        given = [timestamp(each) if isinstance(each, datetime) else each for each in arguments]
        rows = _fetch(sql, [given[number] for number in order])
        if decoders:
            rows = list(map(list, rows))
            for row in rows:
                for index, decode in decoders:
                    if row[index] is not None:
                        row[index] = decode(row[index])
        return list(map(make, rows))

    def first(self, *arguments: str | int | datetime, **shape: Any) -> Row | None:
        rows = self(*arguments, **shape)
        return rows[0] if rows else None

    def _compile(self, slots: int, **shape: Any) -> tuple[str, list[int], list[Any], Any]:
        rows = self._build(*map(_Placeholder, range(slots)), **shape)
        compiler: Any = rows.query.get_compiler(DEFAULT_DB_ALIAS)
        sql, parameters = compiler.as_sql()
        order = [each.number for each in parameters if type(each) is _Placeholder]
        if len(set(order)) < slots:
            # Such as `__in` on a foreign key, which would compare with a placeholder as text.
            raise TypeError(f"{self._build.__name__} loses an argument on its way into the SQL.")
        written = ["%s" if type(each) is _Placeholder else _literal(each) for each in parameters]
        sql = sql.replace("%%", "%%%%") % tuple(written)
        return sql, order, columns.decoders(compiler), _row_factory(rows, compiler)


def _literal(constant: Any) -> str:
    """A constant from our own code, as SQL.

    As a parameter, it would hide from the planner whether a partial index applies. SQLite would
    then compile the statement again on each run.
    """
    plain = str(constant) if isinstance(constant, str) else constant
    return database().schema_editor().quote_value(plain).replace("%", "%%")


def _row_factory(rows: Any, compiler: Any) -> Callable[[list[Any]], Any]:
    """Return a function that turns a row's values into what the queryset would yield."""
    match rows._iterable_class:
        case orm.ValuesIterable:
            return lambda values: dict(zip(rows._fields, values, strict=True))
        case orm.ValuesListIterable:
            return tuple
        case orm.FlatValuesListIterable:
            return lambda values: values[0]
    return columns.instance_factory(compiler.klass_info, compiler)


def new(model: type[Model], /, **values: Any) -> Model:
    """`model(**values)`, with no signals."""
    constants, factories = _defaults(model)
    related = {name: values.pop(name) for name in list(values) if name not in constants}
    row = model.__new__(model)
    made = {name: make() for name, make in factories if name not in values}
    row.__dict__ = {**constants, **made, **values, "_state": ModelState()}
    for name, other in related.items():
        setattr(row, model._meta.get_field(name).name, other)
    return row


@cache
def _defaults(model: Any) -> tuple[dict[str, Any], list[tuple[str, Callable[[], Any]]]]:
    fields = model._meta.concrete_fields
    factories = [(field.attname, field.default) for field in fields if field.has_default()]
    constants = {field.attname: field.get_default() for field in fields}
    return constants, [(name, make) for name, make in factories if callable(make)]


def insert(row: Model) -> Model:
    """`row.save(force_insert=True)`, with no signals."""
    sql, values = _insert_sql(type(row))
    if row.pk is not None:
        _execute(sql, values(vars(row)))
    else:
        ((row.pk,),) = _fetch(f'{sql} RETURNING "{row._meta.pk.column}"', values(vars(row)))
    row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS
    return row


def insert_all(rows: Sequence[models.Model]) -> None:
    """Store rows of one model. Unlike `insert`, it does not fetch keys that the database makes."""
    # Not `executemany`: after psycopg's pipeline, PostgreSQL does not time an idle transaction
    # out, so a process that froze there would hold its tree's lock for good.
    for start in range(0, len(rows), BATCH):
        batch = rows[start : start + BATCH]
        sql, values = _insert_sql(type(batch[0]))
        more_rows = f", {sql.rpartition(' VALUES ')[2]}" * (len(batch) - 1)
        _execute(sql + more_rows, [value for row in batch for value in values(vars(row))])


def update(row: models.Model, names: Collection[str]) -> None:
    """`row.save(update_fields=names)`, with no signals."""
    if names:
        sql, values = _update_sql(type(row), frozenset(names))
        if not _execute(sql, values(vars(row))):
            raise DatabaseError(f"{type(row).__name__} {row.pk} is not stored.")


def update_if(
    row: models.Model, changes: Mapping[str, Any], column: str, allowed: tuple[str, ...]
) -> bool:
    """Store and set `changes`, but only if the stored `column` has one of the `allowed` values.

    A foreign key is given as its id.
    """
    sql, values = _update_sql(type(row), frozenset(changes))
    parameters = values({row._meta.pk.attname: row.pk, **changes})
    if not _execute(sql + _and_one_of(column, allowed), parameters):
        return False
    for name, value in changes.items():
        setattr(row, name, value)
    return True


def delete(row: models.Model) -> None:
    """`row.delete()` for a row that nothing refers to, with no signals."""
    meta = row._meta
    _execute(f'DELETE FROM "{meta.db_table}" WHERE "{meta.pk.column}" = %s', [row.pk])


@cache
def _and_one_of(column: str, allowed: tuple[str, ...]) -> str:
    return f' AND "{column}" IN ({", ".join(map(_literal, allowed))})'


@cache
def _insert_sql(model: Any) -> tuple[str, Writer]:
    fields = [field for field in model._meta.concrete_fields if not field.db_returning]
    names = ", ".join(f'"{field.column}"' for field in fields)
    slots = ", ".join(["%s"] * len(fields))
    return f'INSERT INTO "{model._meta.db_table}" ({names}) VALUES ({slots})', Writer(fields)


@cache
def _update_sql(model: Any, names: frozenset[str]) -> tuple[str, Writer]:
    meta = model._meta
    fields = [meta.get_field(name) for name in sorted(names)]
    changes = ", ".join(f'"{field.column}" = %s' for field in fields)
    sql = f'UPDATE "{meta.db_table}" SET {changes} WHERE "{meta.pk.column}" = %s'
    return sql, Writer([*fields, meta.pk])

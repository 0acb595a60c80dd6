"""Statements that every turn runs, compiled to SQL once.

Building a queryset's SQL takes the ORM longer than the database takes to run it.
"""

from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from functools import cache, lru_cache
from typing import Any, Generic, TypeVar

from django.db import DEFAULT_DB_ALIAS, DatabaseError, connections, models
from django.db.models import query as orm

Row = TypeVar("Row")
Model = TypeVar("Model", bound=models.Model)

BATCH = 500


class _Slot(models.Expression):
    """Stands for an argument: in the query, and then among its parameters."""

    def __init__(self, number: int) -> None:
        super().__init__(models.Field())
        self.number = number

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        return "%s", (self,)


class prepared(Generic[Row]):  # noqa: N801
    """Decorates a function that builds a queryset. Calling the result gives the rows.

    A positional argument may only be compared with a column, and is never None. A keyword argument
    may shape the query, which is compiled once for each of its values.
    """

    def __init__(self, build: Callable[..., models.QuerySet[Any, Row]]) -> None:
        self._build = build
        self._compiled = lru_cache(maxsize=64)(self._compile)

    def __call__(self, *arguments: str | int | datetime, **shape: Any) -> list[Row]:
        database = connections[DEFAULT_DB_ALIAS]
        sql, parameters, converters, make = self._compiled(len(arguments), **shape)
        adapt = database.ops.adapt_datetimefield_value
        given = [adapt(each) if isinstance(each, datetime) else each for each in arguments]
        with database.cursor() as cursor:
            cursor.execute(sql, [given[p.number] if type(p) is _Slot else p for p in parameters])
            rows = [list(row) for row in cursor.fetchall()]
        for index, convert, column in converters:
            for row in rows:
                row[index] = convert(row[index], column, database)
        return list(map(make, rows))

    def first(self, *arguments: str | int | datetime, **shape: Any) -> Row | None:
        rows = self(*arguments, **shape)
        return rows[0] if rows else None

    def _compile(self, slots: int, **shape: Any) -> tuple[str, Sequence[Any], list[Any], Any]:
        rows = self._build(*map(_Slot, range(slots)), **shape)
        compiler: Any = rows.query.get_compiler(DEFAULT_DB_ALIAS)
        sql, parameters = compiler.as_sql()
        if len({each.number for each in parameters if type(each) is _Slot}) < slots:
            # Such as `__in` on a foreign key, which would compare with the text of a `_Slot`.
            raise TypeError(f"{self._build.__name__} loses an argument on its way into the SQL.")
        by_column = compiler.get_converters([column for column, *_ in compiler.select])
        converters = [
            (index, convert, column)
            for index, (functions, column) in by_column.items()
            for convert in functions
        ]
        return sql, parameters, converters, _maker(rows, compiler)


def _maker(rows: Any, compiler: Any) -> Callable[[list[Any]], Any]:
    """What turns a row's values into that which the queryset itself would give."""
    match rows._iterable_class:
        case orm.ValuesIterable:
            return lambda values: dict(zip(rows._fields, values, strict=True))
        case orm.ValuesListIterable:
            return tuple
        case orm.FlatValuesListIterable:
            return lambda values: values[0]
    own = compiler.klass_info["select_fields"]
    names = [compiler.select[index][0].target.attname for index in own]
    related = orm.get_related_populators(compiler.klass_info, compiler.select, DEFAULT_DB_ALIAS)  # type: ignore[call-arg]

    def instance(values: list[Any]) -> models.Model:
        row = rows.model.from_db(DEFAULT_DB_ALIAS, names, values[own[0] : own[-1] + 1])
        for other in related:
            other.populate(values, row)
        return row

    return instance


def insert(row: Model) -> Model:
    """`row.save(force_insert=True)`, with no signals."""
    database = connections[DEFAULT_DB_ALIAS]
    sql, fields = _insert_sql(type(row))
    with database.cursor() as cursor:
        if row.pk is not None:
            cursor.execute(sql, _values(row, fields, database))
        else:
            cursor.execute(
                f'{sql} RETURNING "{row._meta.pk.column}"', _values(row, fields, database)
            )
            ((row.pk,),) = cursor.fetchall()
    row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS
    return row


def insert_all(rows: Sequence[models.Model]) -> None:
    """Store rows of one model. Unlike `insert`, it does not fetch keys that the database makes."""
    # Not `executemany`: after psycopg's pipeline, PostgreSQL does not time an idle transaction
    # out, so a process that froze there would hold its tree's lock for good.
    database = connections[DEFAULT_DB_ALIAS]
    for start in range(0, len(rows), BATCH):
        batch = rows[start : start + BATCH]
        sql, fields = _insert_sql(type(batch[0]))
        further = f", {sql.rpartition(' VALUES ')[2]}" * (len(batch) - 1)
        values = [value for row in batch for value in _values(row, fields, database)]
        with database.cursor() as cursor:
            cursor.execute(sql + further, values)


def update(row: models.Model, names: Collection[str]) -> None:
    """`row.save(update_fields=names)`, with no signals."""
    if names:
        database = connections[DEFAULT_DB_ALIAS]
        sql, fields = _update_sql(type(row), frozenset(names))
        with database.cursor() as cursor:
            cursor.execute(sql, _values(row, fields, database))
            if not cursor.rowcount:
                raise DatabaseError(f"{type(row).__name__} {row.pk} is not stored.")


def _values(row: models.Model, fields: list[Any], database: Any) -> list[Any]:
    return [field.get_db_prep_save(getattr(row, field.attname), database) for field in fields]


@cache
def _insert_sql(model: Any) -> tuple[str, list[Any]]:
    fields = [field for field in model._meta.concrete_fields if not field.db_returning]
    columns = ", ".join(f'"{field.column}"' for field in fields)
    slots = ", ".join(["%s"] * len(fields))
    return f'INSERT INTO "{model._meta.db_table}" ({columns}) VALUES ({slots})', fields


@cache
def _update_sql(model: Any, names: frozenset[str]) -> tuple[str, list[Any]]:
    meta = model._meta
    fields = [meta.get_field(name) for name in sorted(names)]
    changes = ", ".join(f'"{field.column}" = %s' for field in fields)
    sql = f'UPDATE "{meta.db_table}" SET {changes} WHERE "{meta.pk.column}" = %s'
    return sql, [*fields, meta.pk]

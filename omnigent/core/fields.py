"""A field and an expression that make long lists faster to read."""

from typing import Any

from django.db import models
from django.db.models.expressions import Col
from pydantic_core import from_json


class QuickJSONField(models.JSONField):
    """Decoded by pydantic's parser, which is faster than the standard one."""

    def from_db_value(self, value: Any, expression: Any, connection: Any) -> Any:
        if value is not None and isinstance(expression, Col):
            return from_json(value)
        return super().from_db_value(value, expression, connection)


class UnixSeconds(models.Func):
    """A datetime as a Unix timestamp in whole seconds, computed by the database."""

    template = "CAST(FLOOR(EXTRACT(EPOCH FROM %(expressions)s)) AS bigint)"
    output_field = models.BigIntegerField()

    def as_sqlite(self, compiler: Any, connection: Any, **_: Any) -> Any:
        # Without its fraction, which SQLite would round.
        template = "CAST(strftime('%%%%s', substr(%(expressions)s, 1, 19)) AS integer)"
        return self.as_sql(compiler, connection, template=template)

"""Policies written as an expression in CEL, the Common Expression Language."""

from functools import lru_cache
from typing import Any

from pydantic import Field, field_validator

from omnigent.core.text import Json
from sessions_app.policies.builtins.base import Builtin
from sessions_app.policies.verdict import Verdict


@lru_cache(maxsize=256)
def _compiled(expression: str) -> Any:
    from cel_expr_python import cel
    from cel_expr_python.ext.ext_strings import ExtStrings

    environment = cel.NewEnv(variables={"event": cel.Type.DYN}, extensions=[ExtStrings()])
    try:
        # The type checker would refuse `condition ? {...} : null`.
        return environment.compile(expression, disable_check=True)
    except RuntimeError as error:
        raise ValueError(str(error)) from None


class CelPolicy(Builtin):
    """Evaluate a CEL `expression` over `event`. It gives a verdict map, or null to allow."""

    expression: str = Field(max_length=10_000)
    reason: str | None = None

    @field_validator("expression")
    @classmethod
    def _parses(cls, expression: str) -> str:
        _compiled(expression)
        return expression

    def __call__(self, event: Json) -> Verdict | None:
        value = _compiled(self.expression).eval(data={"event": {**event, "llm_client": None}})
        answer = value.plain_value()
        if value.type().name() == "ERROR":
            raise ValueError(answer)
        if answer is None:
            return None
        verdict = Verdict.model_validate(answer)
        return verdict.model_copy(update={"reason": verdict.reason or self.reason})

"""Policies written as an expression in CEL, the Common Expression Language."""

from pydantic import Field, field_validator

from omnigent.core.text import Json
from sessions_app.policies.builtins.base import Builtin
from sessions_app.policies.cel_process import Evaluator, compiled
from sessions_app.policies.verdict import Verdict

evaluate = Evaluator()


class CelPolicy(Builtin):
    """Evaluate a CEL `expression` over `event`. It returns a verdict map, or null to allow."""

    expression: str = Field(max_length=10_000)
    reason: str | None = None

    @field_validator("expression")
    @classmethod
    def _require_valid_expression(cls, expression: str) -> str:
        compiled(expression)
        return expression

    def __call__(self, event: Json) -> Verdict | None:
        answer = evaluate(self.expression, {**event, "llm_client": None})
        if answer is None:
            return None
        verdict = Verdict.model_validate(answer)
        return verdict.model_copy(update={"reason": verdict.reason or self.reason})

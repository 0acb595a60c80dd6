"""The operator's ceilings on what an agent file or a request may ask for."""

from collections.abc import Iterator, Mapping
from typing import Any

from django.conf import settings

from omnigent.core.errors import Invalid
from sessions_app.agents.spec import AgentSpec, Executor


def apply(limit: str, value: int) -> int:
    """Lower a value to its ceiling. It may be a default, or older than the ceiling."""
    return min(value, settings.CEILINGS[limit] or value)


def check(limits: Mapping[str, Any]) -> None:
    if problem := next(_exceeded("limits.", limits), None):
        raise Invalid(problem, code="above_ceiling")


def exceeded_by(spec: AgentSpec) -> Iterator[str]:
    """Yields a sentence for each value in an agent file that is above its ceiling."""
    yield from _exceeded("limits.", dict(spec.limits))
    default = Executor.model_fields["max_iterations"].default
    for name, executor in spec.executors():
        if (asked := executor.max_iterations) != default:
            yield from _exceeded(f"{name}: executor.", {"max_iterations": asked})


def _exceeded(prefix: str, values: Mapping[str, Any]) -> Iterator[str]:
    for limit, ceiling in settings.CEILINGS.items():
        if ceiling and (value := values.get(limit) or 0) > ceiling:
            yield f"{prefix}{limit} is {value}, but this server allows at most {ceiling}."

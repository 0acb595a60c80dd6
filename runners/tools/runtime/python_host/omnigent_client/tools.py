"""What the author of a Python tool imports."""

import fcntl
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any


def tool(
    function: Callable[..., Any] | None = None, *, strict: bool = True, idempotent: bool = False
) -> Any:
    """Offer a module-level function to the model, as `@tool` or `@tool(strict=False)`.

    An `idempotent` tool runs again, with the same `context.call_id`, if a crash cuts it short.
    """

    def mark(function: Any) -> Any:
        function.strict_tool = strict
        function.idempotent_tool = bool(idempotent)
        return function

    return mark(function) if function else mark


class AwaitingAnswer(BaseException):
    """Suspends a tool until there is an answer. `except Exception` cannot catch it."""


@dataclass
class Context:
    """What a tool gets by annotating a parameter with this. The model does not see it."""

    session_id: str
    agent_name: str
    call_id: str  # Unique to this call, and the same each time that it runs.
    variables: dict[str, Any]
    answers: list[Any]

    def ask(self, question: str, timeout: float | None = None) -> Any:
        """The tool runs again from its start with the answer, so ask before any side effect."""
        if not self.answers:
            raise AwaitingAnswer(str(question), timeout and float(timeout))
        return self.answers.pop(0)


class ToolState:
    """JSON values that last as long as the session, safe to use from calls that run at once."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / "values.json"
        self._open: dict[str, Any] | None = None

    def get(self, key: str, default: Any = None) -> Any:
        return self._load().get(key, default)

    def keys(self) -> list[str]:
        return list(self._load())

    def __contains__(self, key: str) -> bool:
        return key in self._load()

    def set(self, key: str, value: Any) -> None:
        with self._changing() as values:
            values[key] = value

    def delete(self, key: str) -> None:
        with self._changing() as values:
            values.pop(key, None)

    @contextmanager
    def transaction(self, key: str, default: Any = None) -> Iterator[Any]:
        """Change a list or a dict in place. Other writers wait, and an exception undoes it."""
        with self._changing() as values:
            yield values.setdefault(key, default)

    def _load(self) -> dict[str, Any]:
        if self._open is not None:
            return self._open
        return json.loads(self._file.read_text()) if self._file.exists() else {}

    @contextmanager
    def _changing(self) -> Iterator[dict[str, Any]]:
        if self._open is not None:
            yield self._open
            return
        with self._file.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self._open = self._load()
            try:
                yield self._open
                draft = self._file.with_suffix(".draft")
                draft.write_text(json.dumps(self._open))
                draft.replace(self._file)
            finally:
                self._open = None

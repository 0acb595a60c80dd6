"""What a Python tool gets by annotating a parameter as `Context`. The model does not see it."""

import copy
import pkgutil
from collections.abc import Iterator, Mapping
from typing import Any

from django.conf import settings

from omnigent.core.text import Json, clean
from runners.tools.base import Use
from sessions_app.models import Session


class Asked(BaseException):
    """Leaves the tool until a person has answered. Not an `Exception`, so it is not swallowed."""


class Dependencies(Mapping[str, Any]):
    """The objects that the operator names in OMNIGENT_DEPENDENCIES."""

    def __getitem__(self, name: str) -> Any:
        return pkgutil.resolve_name(settings.DEPENDENCIES[name])

    def __iter__(self) -> Iterator[str]:
        return iter(settings.DEPENDENCIES)

    def __len__(self) -> int:
        return len(settings.DEPENDENCIES)


class Context:
    def __init__(self, use: Use, answers: list[Any]) -> None:
        self._session, self._answers = use.session, iter(answers)
        self.session_id = use.session.id
        self.agent_name = use.session.agent_name
        self.dependencies = Dependencies()
        self.variables: Json = copy.deepcopy(use.session.variables)
        """The session's variables. Changes must be JSON, and are stored with the tool's output."""

    def ask(self, question: str, timeout: float | None = None) -> Any:
        """Ask a person, or the nearest `responder`, and give the answer.

        The tool stops here, and runs again from its start once there is an answer. So ask before
        any side effect, and ask the same questions in the same order each time.
        """
        session: Session | None = self._session
        while session:
            if responder := session.spec().responder:
                return pkgutil.resolve_name(responder)(question)
            session = session.parent
        for answer in self._answers:
            return answer
        raise Asked(clean(str(question)), timeout)

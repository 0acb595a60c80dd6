"""What a Python tool gets by annotating a parameter as `Context`. The model does not see it."""

import copy
import json
import pkgutil
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from django.conf import settings

from omnigent.core.db import release_connection
from omnigent.core.errors import Invalid
from omnigent.core.text import Json, clean
from runners.tools.base import WAIT, Use
from sessions_app.lifecycle import limits, questions
from sessions_app.lifecycle.tree import Tree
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
        self._session, self.answers = use.session, iter(answers)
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
                return _respond(responder, question)
            session = session.parent
        for answer in self.answers:
            return answer
        raise Asked(clean(str(question)), timeout and float(timeout))


def _respond(responder: str, question: str) -> Any:
    try:
        return pkgutil.resolve_name(responder)(question)
    except Exception as error:
        raise Invalid(f"the responder failed with {type(error).__name__}: {error}") from error


def with_context(use: Use, attempt: Callable[[Context], Any], *, may_ask: bool = True) -> Any:
    """A tool's result, with what it did to the variables; or `WAIT`, if it asked a person."""
    answers = questions.answers_to(use.call) if may_ask else []
    release_connection()
    before, context = use.session.variables, Context(use, answers)
    try:
        result = attempt(context)
    except Asked as asked:
        question, timeout = asked.args
        use.changes.append(lambda tree: questions.ask_person(tree, use.call, question, timeout))
        return WAIT
    try:
        after = clean(json.loads(json.dumps(context.variables, allow_nan=False)))
    except (TypeError, ValueError, RecursionError) as error:
        raise Invalid(f"the variables are not JSON: {error}") from error
    if after != before:
        limits.require_fit("variables", after)
        use.changes.append(partial(_merge_variables, use, before, after))
    return result


def _merge_variables(use: Use, before: Json, after: Json, tree: Tree) -> None:
    """Store only the keys that this call changed, since others may have run beside it."""
    session = tree.session(use.session.id)
    kept = {k: v for k, v in session.variables.items() if k in after or k not in before}
    changed = {k: v for k, v in after.items() if k not in before or before[k] != v}
    tree.change(session, variables=kept | changed)

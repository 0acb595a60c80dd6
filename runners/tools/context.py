"""The object passed to a Python tool's `Context` parameter, which the model does not see."""

import copy
import json
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from django.conf import settings

from omnigent.core import imports
from omnigent.core.db import release_connection
from omnigent.core.errors import Invalid
from omnigent.core.text import Json, clean
from runners.tools.base import WAIT, Invocation
from sessions_app.lifecycle import limits, questions
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Session


class AwaitingAnswer(BaseException):
    """Suspends a tool until a person answers. `except Exception` in the tool cannot catch it."""


class Dependencies(Mapping[str, Any]):
    """The objects that the operator names in OMNIGENT_DEPENDENCIES."""

    def __getitem__(self, name: str) -> Any:
        return imports.resolve(settings.DEPENDENCIES[name])

    def __iter__(self) -> Iterator[str]:
        return iter(settings.DEPENDENCIES)

    def __len__(self) -> int:
        return len(settings.DEPENDENCIES)


class Context:
    def __init__(self, inv: Invocation, answers: list[Any]) -> None:
        self._session, self.answers = inv.session, iter(answers)
        self.session_id = inv.session.id
        self.agent_name = inv.session.agent_name
        self.call_id = inv.call.id
        """Unique to this call, and the same each time that it runs. It is not the model's id."""
        self.dependencies = Dependencies()
        self.variables: Json = copy.deepcopy(inv.session.variables)
        """The session's variables. Changes must be JSON, and are stored with the tool's output."""

    def ask(self, question: str, timeout: float | None = None) -> Any:
        """Ask a person, or the nearest `responder`, and return the answer.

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
        raise AwaitingAnswer(clean(str(question)), timeout and float(timeout))


def _respond(responder: str, question: str) -> Any:
    try:
        return imports.resolve(responder)(question)
    except Exception as error:
        raise Invalid(f"the responder failed with {type(error).__name__}: {error}") from error


def with_context(
    inv: Invocation, attempt: Callable[[Context], Any], *, may_ask: bool = True
) -> Any:
    """Runs a tool and saves its changes to the variables. Returns `WAIT` if it asked a person."""
    answers = questions.answers_to(inv.call) if may_ask else []
    release_connection()
    before, context = inv.session.variables, Context(inv, answers)
    try:
        result = attempt(context)
    except AwaitingAnswer as asked:
        question, timeout = asked.args
        inv.changes.append(lambda tree: questions.ask_person(tree, inv.call, question, timeout))
        return WAIT
    try:
        after = clean(json.loads(json.dumps(context.variables, allow_nan=False)))
    except (TypeError, ValueError, RecursionError) as error:
        raise Invalid(f"the variables are not JSON: {error}") from error
    if after != before:
        limits.check_size("variables", after)
        inv.changes.append(partial(_merge_variables, inv, before, after))
    return result


def _merge_variables(inv: Invocation, before: Json, after: Json, tree: Tree) -> None:
    """Store only the keys that this call changed, because other calls may run concurrently."""
    session = tree.session(inv.session.id)
    kept = {k: v for k, v in session.variables.items() if k in after or k not in before}
    changed = {k: v for k, v in after.items() if k not in before or before[k] != v}
    tree.change(session, variables=kept | changed)

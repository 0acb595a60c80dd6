"""The coordination operations, one module for each kind of row."""

from collections.abc import Callable
from typing import Any

from django.contrib.auth.models import User

from sessions_app.accounts import access
from sessions_app.accounts.access import Level
from sessions_app.coordination.operations import agents, asking, knowledge, places, todos
from sessions_app.coordination.operations.base import OPERATIONS, WHO, Caller, Right
from sessions_app.models import Environment

__all__ = ["OPERATIONS", "agents", "asking", "knowledge", "places", "run", "todos"]


def run(
    name: str,
    user: User,
    precondition: Callable[[Environment], None] | None = None,
    /,
    **arguments: Any,
) -> Any:
    """Runs an operation for a person, who may act for a session that they can edit."""
    operation = OPERATIONS[name]
    environment, session_id, agent = WHO.check(arguments).values()
    level = Level.READ if operation.right is Right.READ else Level.EDIT
    session = access.session_for(user, session_id, level) if session_id else None
    caller = Caller(user, session, agent, environment, by_person=True, precondition=precondition)
    return operation.run(caller, arguments)

"""Everything that can be done to the record, one module for each part of it."""

from typing import Any

from django.contrib.auth.models import User

from sessions_app import access
from sessions_app.access import Level
from sessions_app.coordination.operations import agents, asking, knowledge, places, todos
from sessions_app.coordination.operations.base import OPERATIONS, WHO, Caller, Right

__all__ = ["OPERATIONS", "agents", "asking", "knowledge", "places", "run", "todos"]


def run(name: str, user: User, /, **arguments: Any) -> Any:
    """Run an operation for a person, who may act for a session that they can edit."""
    operation = OPERATIONS[name]
    environment, session_id, agent = WHO.check(arguments).values()
    level = Level.READ if operation.right is Right.READ else Level.EDIT
    session = access.session_for(user, session_id, level) if session_id else None
    return operation.run(Caller(user, session, agent, environment, by_hand=True), arguments)

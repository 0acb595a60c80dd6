"""Declares an operation, from which its route, its tool and its MCP tool are generated."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Annotated, Any, TypeVar

from django.contrib.auth.models import User
from pydantic import StringConstraints

from omnigent.core.db import write_tx
from omnigent.core.errors import Conflict, Forbidden, Invalid
from omnigent.core.text import Json
from sessions_app.agents.signatures import Signature
from sessions_app.coordination import environments, outside, presence, subagents
from sessions_app.lifecycle.transactions import locked
from sessions_app.lifecycle.tree import Tree
from sessions_app.lifecycle.user_locks import lock_users
from sessions_app.models import AgentRecord, Environment, Session

Function = TypeVar("Function", bound=Callable[..., Any])

Id = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
Blank = Annotated[str, StringConstraints(strip_whitespace=True, max_length=200)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, pattern=environments.NAME_PATTERN)]
Line = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]
Detail = Annotated[str, StringConstraints(max_length=100_000)]


class Right(Enum):
    """Which agents may run an operation. A person may run any."""

    READ = auto()  # Anybody, at any time.
    WORK = auto()  # A main agent that is not on hold, and its sub-agents under a grant.
    MAIN = auto()  # A main agent that is not on hold.
    MOVE = auto()  # A main agent, even on hold, since these operations end a hold.
    PERSON = auto()  # No agent, so it is not offered as a tool.


@dataclass
class Caller:
    """A person, or a session that acts with the permissions of `user`."""

    user: User
    session: Session | None = None
    agent: str | None = None  # The session's sub-agent that is really calling.
    named: str | None = None  # The environment's name. By default, the one that the session is in.
    tree: Tree | None = None  # The session's tree, once that is locked.
    by_person: bool = False  # A person acts for the session, and may move even a child.
    precondition: Callable[[Environment], None] | None = None  # Runs under the locks. May raise.

    @cached_property
    def main(self) -> Session | None:
        return self.session and presence.main_session(self.session)

    @property
    def is_sub_agent(self) -> bool:
        return self.session != self.main

    @cached_property
    def environment(self) -> Environment:
        name = self.named or self._bound_to()
        if self.session and self.session.owner_id != self.user.pk:
            environments.find(self.session.owner, name)
        return environments.find(self.user, name)

    def _bound_to(self) -> str:
        if self.main is None:
            raise Invalid("Name an environment.")
        record, hold = presence.record_of(self.main), presence.hold_on(self.main)
        if found := (record and record.held) or (hold and hold.environment):
            return found.name
        raise Conflict("This session is in no environment. Join one, or switch to one.")

    @cached_property
    def record(self) -> AgentRecord:
        """The calling session's record. Reading it records the call as activity."""
        if self.session is None or self.tree is None:
            raise Invalid("session_id is missing: this is done by or for a session.")
        return presence.record_activity(self.tree, self.session, self.main)

    @property
    def locked_tree(self) -> Tree:
        assert self.record
        assert self.tree
        return self.tree

    @property
    def signature(self) -> Json:
        """The fields that say who wrote an entry."""
        return {
            "created_by": self.user.username,
            "session_id": self.session and self.session.id,
            "agent": subagents.name_of(self.session)
            if self.session and self.is_sub_agent
            else None,
        }

    @contextmanager
    def transaction(self, root_id: str | None, *others: int) -> Iterator[None]:
        """Locks the tree, if one is given, and then its owner, `user` and `others`."""
        if self.tree:
            lock_users(self.user.pk, self.tree.root.owner_id, *others)
            yield
            return
        with locked(root_id) if root_id else write_tx() as self.tree:
            owner_id = self.tree.root.owner_id if self.tree else self.user.pk
            lock_users(self.user.pk, owner_id, *others)
            vars(self).pop("environment", None)  # It was read before the lock.
            if self.precondition:
                self.precondition(self.environment)
            yield


@dataclass(frozen=True)
class Operation:
    name: str  # `noun.verb`: the noun is the tool, and the verb its action.
    method: str
    path: str
    status: int
    right: Right
    function: Callable[..., Any]

    @cached_property
    def signature(self) -> Signature:
        return Signature(self.function, hidden=["caller"])

    @property
    def description(self) -> str:
        return " ".join((inspect.getdoc(self.function) or "").split())

    def run(self, caller: Caller, arguments: Json) -> Any:
        """Returns a row, a queryset or JSON. An empty argument counts as not given."""
        given = {key: value for key, value in arguments.items() if value != ""}
        checked = self.signature.check(given)
        if self.right is Right.PERSON and caller.session:
            raise Forbidden("Only a person may do this, not a session.")
        if self.right in (Right.READ, Right.PERSON):  # A person's operation locks what it needs.
            return self.function(caller, **checked)
        with caller.transaction(caller.session.root_id if caller.session else None):
            if caller.session and caller.tree:
                self._authorize(caller, caller.tree, caller.tree.session(caller.session.id))
            return self.function(caller, **checked)

    def _authorize(self, caller: Caller, tree: Tree, session: Session) -> None:
        caller.session = outside.sub_agent(tree, session, caller.agent) if caller.agent else session
        if self.right is Right.MOVE and caller.by_person and not caller.agent:
            caller.main = session
        if self.right is not Right.MOVE:
            presence.require_writable(caller.session)
        if caller.is_sub_agent and self.right is not Right.WORK:
            raise Forbidden(
                "A sub-agent may not do this. Pass what you found to the main agent, which can."
            )
        dispatcher = caller.record.dispatcher
        if dispatcher and not dispatcher.grants.filter(environment=caller.environment).exists():
            raise Forbidden(
                f"Environment {caller.environment} is not lent to this session's sub-agents. "
                "The dispatcher has to grant it first.",
                code="not_granted",
            )


OPERATIONS: dict[str, Operation] = {}


def _who(environment: Blank = "", session_id: Blank = "", agent: Blank = "") -> None:
    """The arguments that every operation takes."""


WHO = Signature(_who)


def operation(
    name: str, route: str, right: Right, status: int = 200
) -> Callable[[Function], Function]:
    """Registers `f(caller, ...)`. A path with no leading slash is relative to the environment."""
    method, _, path = route.partition(" ")
    if not path.startswith("/"):
        path = f"/v1/environments/<environment>/{path}".rstrip("/")

    def register(function: Function) -> Function:
        OPERATIONS[name] = Operation(name, method, path[1:], status, right, function)
        return function

    return register

"""What an operation is. Its route, its tool and its MCP tool are all made from that."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Annotated, Any, TypeVar

from django.contrib.auth.models import User
from django.db.models import Model, QuerySet
from pydantic import StringConstraints

from omnigent.core.db import write_tx
from omnigent.core.errors import Conflict, Forbidden, Invalid, NotFound
from omnigent.core.text import Json
from sessions_app.coordination import crew, environments, outside, presence
from sessions_app.coordination.locking import lock_record
from sessions_app.lifecycle.tree import Tree, locked
from sessions_app.models import AgentRecord, Environment, Session
from sessions_app.signatures import Signature

Row = TypeVar("Row", bound=Model)
Function = TypeVar("Function", bound=Callable[..., Any])

Id = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
Blank = Annotated[str, StringConstraints(strip_whitespace=True, max_length=200)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, pattern=environments.NAME)]
Line = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]
Detail = Annotated[str, StringConstraints(max_length=100_000)]


class Right(Enum):
    """Who may, besides a person."""

    READ = auto()  # Anybody, at any time.
    WORK = auto()  # A main agent that is not on hold, and its sub-agents under a grant.
    MAIN = auto()  # A main agent that is not on hold.
    MOVE = auto()  # A main agent, on hold or not: these are the ways out.
    PERSON = auto()  # No agent, so it is no tool.


@dataclass
class Caller:
    """A person, or a session for which `user` answers."""

    user: User
    session: Session | None = None
    agent: str | None = None  # The session's sub-agent that is really calling.
    named: str | None = None  # The environment, unless it is the session's own.
    tree: Tree | None = None  # The session's tree, once that is locked.
    by_hand: bool = False  # A person does this to the session, and may bind even a child.

    @cached_property
    def main(self) -> Session | None:
        return self.session and presence.main_of(self.session)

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
        """The caller's own, renewed by this call."""
        if self.session is None or self.tree is None:
            raise Invalid("session_id is missing: this is done by or for a session.")
        return presence.hear(self.tree, self.session, self.main)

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
            "agent": crew.name_of(self.session) if self.session and self.is_sub_agent else None,
        }

    @contextmanager
    def transaction(self, root_id: str | None) -> Iterator[None]:
        """Lock a tree, if one is named, and then the record."""
        if self.tree:
            lock_record()
            yield
            return
        with locked(root_id) if root_id else write_tx() as self.tree:
            lock_record()
            vars(self).pop("environment", None)  # It was read before the lock.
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
        """A row, a queryset or plain JSON. An empty argument counts as not given."""
        given = {key: value for key, value in arguments.items() if value != ""}
        checked = self.signature.check(given)
        if self.right is Right.PERSON and caller.session:
            raise Forbidden("Only a person may do this, not a session.")
        if self.right in (Right.READ, Right.PERSON):  # A person's operation locks what it needs.
            return self.function(caller, **checked)
        with caller.transaction(caller.session.root_id if caller.session else None):
            if caller.session and caller.tree:
                self._admit(caller, caller.tree, caller.tree.session(caller.session.id))
            return self.function(caller, **checked)

    def _admit(self, caller: Caller, tree: Tree, session: Session) -> None:
        caller.session = outside.sub_agent(tree, session, caller.agent) if caller.agent else session
        if self.right is Right.MOVE and caller.by_hand and not caller.agent:
            caller.main = session
        if self.right is not Right.MOVE:
            presence.require_free(caller.session)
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
    """Register `f(caller, ...)`. A route that starts with no slash is under its environment."""
    method, _, path = route.partition(" ")
    if not path.startswith("/"):
        path = f"/v1/environments/<environment>/{path}".rstrip("/")

    def register(function: Function) -> Function:
        OPERATIONS[name] = Operation(name, method, path[1:], status, right, function)
        return function

    return register


def one(rows: QuerySet[Row], key: str) -> Row:
    if row := rows.filter(pk=key).first():
        return row
    raise NotFound(f"There is no {rows.model._meta.verbose_name} {key} here.")

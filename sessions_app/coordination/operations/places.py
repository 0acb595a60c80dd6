"""Operations on environments, and on who holds them."""

from datetime import timedelta
from typing import Annotated

from django.db.models import QuerySet
from pydantic import Field

from omnigent.core.errors import Conflict, Forbidden, NotFound
from omnigent.core.text import Json
from sessions_app.accounts import access, users
from sessions_app.accounts.access import Level
from sessions_app.coordination import environments, questions, seats
from sessions_app.coordination.operations.base import Caller, Id, Line, Name, Right, operation
from sessions_app.lifecycle import stopping
from sessions_app.lifecycle.tree import write
from sessions_app.models import AgentRecord, Environment, Grant, Membership

Minutes = Annotated[float, Field(ge=0, le=525_600)]


@operation("environment.list", "GET /v1/environments", Right.READ)
def list_all(caller: Caller) -> QuerySet[Environment]:
    """List the environments."""
    return environments.for_user(caller.user)


@operation("environment.create", "POST /v1/environments", Right.MOVE, 201)
def create(caller: Caller, name: Name) -> Environment:
    """Make an environment."""
    return environments.create(caller.user, name)


@operation("environment.show", "GET", Right.READ)
def get(caller: Caller) -> Environment:
    """Show who holds it."""
    return caller.environment


@operation("environment.update", "PATCH", Right.MAIN)
def update(
    caller: Caller,
    name: Name | None = None,
    lapse_minutes: Minutes | None = None,
    quiet_minutes: Minutes | None = None,
) -> Environment:
    """Rename it, or set how much silence it allows."""
    environment = _owned(caller)
    if name and name != environment.name:
        if caller.session is None or caller.session.id != environment.seat_id:
            environments.require_vacant(environment)
        environments.rename(environment, name)
    given = {"lapse": lapse_minutes, "quiet": quiet_minutes}
    write(environment, **{key: timedelta(minutes=n) for key, n in given.items() if n is not None})
    return environment


@operation("environment.delete", "DELETE", Right.PERSON)
def delete(caller: Caller) -> Json:
    """Remove a vacant environment with all that is written in it."""
    with caller.transaction(None, *environments.users_of([_owned(caller)])):
        environment = _owned(caller)
        environments.require_vacant(environment)
        Environment.objects.filter(id=environment.id).delete()
    questions.cancel_orphans()
    return {"id": environment.id, "object": "environment.deleted", "deleted": True}


@operation("environment.make_default", "POST default", Right.PERSON)
def make_default(caller: Caller) -> Environment:
    """Make it the one where your sessions start."""
    with caller.transaction(None):
        Membership.objects.filter(user=caller.user).update(default=False)
        caller.environment.memberships.filter(user=caller.user).update(default=True)
    return caller.environment


@operation("environment.add_member", "POST members", Right.PERSON)
def add_member(caller: Caller, user: Id) -> Environment:
    """Let a user and their sessions read and write in it."""
    environment, member = _owned(caller), users.user_named(user)
    with caller.transaction(None, member.pk):
        environment.memberships.get_or_create(user=member)
    return environment


@operation("environment.remove_member", "DELETE members/<user>", Right.PERSON)
def remove_member(caller: Caller, user: Id) -> Environment:
    """Put a user out, with their sessions. A member may leave."""
    leaving = caller.environment.memberships.filter(user__username=user)
    with caller.transaction(None, *leaving.values_list("user", flat=True)):
        environment = caller.environment if user == caller.user.username else _owned(caller)
        if user == environment.owner.username:
            raise Conflict(f"{user} owns {environment}, and stays a member of it.")
        if not environment.memberships.filter(user__username=user).delete()[0]:
            raise NotFound(f"{user} is not a member of {environment}.")
        theirs = AgentRecord.objects.filter(session__owner__username=user)
        environment.grants.filter(record__in=theirs).delete()
        environment.holds.filter(record__in=theirs).delete()
        theirs.filter(environment=environment).update(environment=None)
        if theirs.filter(pk=environment.seat_id or "").exists():
            write(environment, seat=None)
    return environment


def _owned(caller: Caller) -> Environment:
    if caller.environment.owner_id != caller.user.pk:
        raise Forbidden(f"Only the owner of {caller.environment} may do this.")
    return caller.environment


@operation("environment.join", "POST /v1/environments:join", Right.MOVE)
def join(caller: Caller) -> Environment:
    """Start in the named environment, or in a fitting one. If it is held, wait in one beside it."""
    wanted = caller.environment if caller.named else None
    if caller.record.session.owner_id != caller.user.pk:
        # Otherwise the session could end up in an environment that only its owner may read.
        if wanted is None:
            raise Forbidden("This session is another user's. Name an environment that you are in.")
        if wanted.holder not in (None, caller.record):
            raise Forbidden(
                f"{wanted} is held, and only a session's owner can have it wait nearby."
            )
    return seats.join(caller.locked_tree, caller.record, wanted)


@operation("environment.switch", "POST switch", Right.MOVE)
def switch(caller: Caller) -> Environment:
    """Move to the named environment, if it is free."""
    seats.switch(caller.locked_tree, caller.record, caller.environment)
    return caller.environment


@operation("environment.back", "POST /v1/environments:back", Right.MOVE)
def back(caller: Caller) -> Environment:
    """Return to the one that you last switched from."""
    if caller.record.previous is None:
        raise Conflict("This session has not switched from any environment.")
    caller.named = caller.record.previous.name
    return switch(caller)


@operation("environment.claim", "POST claim", Right.MOVE)
def claim(caller: Caller, reason: Line) -> Environment:
    """Take it even if it is held. Its holder is put on hold, so do this only when told to."""
    seats.claim(caller.locked_tree, caller.record, caller.environment, reason)
    return caller.environment


@operation("environment.grant", "POST grant", Right.MAIN)
def grant(caller: Caller) -> Environment:
    """Let your sub-agents write to-dos, work and reports in it."""
    Grant.objects.get_or_create(record=_grantor(caller), environment=caller.environment)
    return caller.environment


@operation("environment.revoke", "POST revoke", Right.MAIN)
def revoke(caller: Caller) -> Environment:
    """Withdraw that grant."""
    caller.environment.grants.filter(record=_grantor(caller)).delete()
    return caller.environment


def _grantor(caller: Caller) -> AgentRecord:
    return caller.record if caller.session else environments.require_holder(caller.environment)


@operation("environment.stop", "POST stop", Right.PERSON)
def stop(caller: Caller) -> Environment:
    """Stop its holder, wherever that runs."""
    holder = environments.require_holder(caller.environment).session
    if caller.environment.owner_id != caller.user.pk and (
        access.level_of(caller.user, holder) < Level.EDIT
    ):
        raise Forbidden(f"Only the owner of {caller.environment} may stop another user's session.")
    with caller.transaction(holder.root_id):
        assert caller.tree
        stopping.stop(caller.tree, caller.tree.session(holder.id), "The user stopped the session.")
    return environments.find(caller.user, caller.environment.name)

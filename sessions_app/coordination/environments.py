"""Finds, creates and renames environments. Writes must run under `lock_users`."""

from collections.abc import Iterator
from itertools import count

from django.contrib.auth.models import User
from django.db.models import Q, QuerySet

from omnigent.core.db import lock_names
from omnigent.core.errors import Conflict, NotFound
from sessions_app.lifecycle.tree import write
from sessions_app.models import (
    AgentRecord,
    Environment,
    FormerName,
    Membership,
    Question,
    Session,
    Work,
)

DEFAULT_NAME = "main"
NAME_PATTERN = r"^\w[\w .-]{0,99}$"


def for_user(user: User) -> QuerySet[Environment]:
    return Environment.objects.filter(memberships__user=user).select_related(
        "owner", "seat__session"
    )


def lookup(user: User, name: str) -> Environment | None:
    """Finds one of the user's environments by its current or a former name."""
    return (
        for_user(user).filter(name=name).first() or for_user(user).filter(former_names=name).first()
    )


def find(user: User, name: str) -> Environment:
    if found := lookup(user, name):
        return found
    raise NotFound(f"Environment {name[:120]} not found.")


def create(owner: User, name: str) -> Environment:
    _reserve(name)
    made = Environment.objects.create(owner=owner, name=name)
    first = not Membership.objects.filter(user=owner, default=True).exists()
    Membership.objects.create(environment=made, user=owner, default=first)
    return made


def rename(environment: Environment, name: str) -> None:
    _reserve(name)
    FormerName.objects.create(name=environment.name, environment=environment)
    write(environment, name=name)


def _is_taken(name: str) -> bool:
    """Names are unique across the server, so a free name is locked until the transaction ends."""
    named = Environment.objects.filter(name=name)
    if named.exists():
        return True
    lock_names(f"environment {name}")
    return named.exists()


def _reserve(name: str) -> None:
    if _is_taken(name):
        raise Conflict(f"There is already an environment named {name}.", code="already_exists")
    FormerName.objects.filter(name=name).delete()


def default(user: User) -> Environment:
    """Returns the environment where the user's sessions start, and creates it if there is none.

    Anyone can add a user as a member, so only one that the user owns or chose is used.
    """
    theirs = Q(memberships__default=True) | Q(owner=user)
    found = (
        Environment.objects.filter(theirs, memberships__user=user)
        .order_by("-memberships__default", "id")
        .first()
    )
    return found or first_free(user, DEFAULT_NAME, start=1)


def first_free(user: User, stem: str, start: int = 2) -> Environment:
    """Finds or creates the user's first vacant environment of `stem-2`, `stem-3` and so on."""
    names: Iterator[str] = (stem if n == 1 else f"{stem[:110]}-{n}" for n in count(start))
    for name in names:
        if found := for_user(user).filter(name=name, owner=user).first():
            if found.holder is None:
                return found
        elif not _is_taken(name):
            break
    return create(user, name)


def users_of(environments: list[Environment]) -> set[int]:
    """Returns the users to lock before deleting environments: everyone who has rows in them."""
    related = (
        Q(environment__in=environments)
        | Q(previous__in=environments)
        | Q(nudges__environment__in=environments)
    )
    sessions = Session.objects.filter(
        Q(id__in=AgentRecord.objects.filter(related).values("pk"))
        | Q(id__in=Work.objects.filter(environment__in=environments).values("session_id"))
        | Q(id__in=Question.objects.filter(environment__in=environments).values("session_id"))
    )
    members = Membership.objects.filter(environment__in=environments).values_list("user", flat=True)
    return {*members, *sessions.values_list("owner", flat=True)}


def require_holder(environment: Environment) -> AgentRecord:
    if holder := environment.holder:
        return holder
    raise Conflict(f"No agent holds {environment}.", code="vacant")


def require_vacant(environment: Environment) -> None:
    if holder := environment.holder:
        raise Conflict(
            f"Environment {environment} is held by session {holder.pk}. Stop that first, with "
            f"POST /v1/environments/{environment}/stop.",
            code="held",
            holder=holder.pk,
        )

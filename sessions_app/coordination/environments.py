"""Finding, making and naming environments. Call what writes under `lock_record`."""

from collections.abc import Iterator
from itertools import count

from django.contrib.auth.models import User
from django.db.models import Q, QuerySet

from omnigent.core.errors import Conflict, NotFound
from sessions_app.lifecycle.tree import write
from sessions_app.models import Environment, FormerName, Membership

FIRST = "main"
NAME = r"^\w[\w .-]{0,99}$"


def of(user: User) -> QuerySet[Environment]:
    return Environment.objects.filter(memberships__user=user).select_related(
        "owner", "seat__session"
    )


def lookup(user: User, name: str) -> Environment | None:
    """By its name, or by any that it had."""
    return of(user).filter(name=name).first() or of(user).filter(former_names=name).first()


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


def _reserve(name: str) -> None:
    if Environment.objects.filter(name=name).exists():
        raise Conflict(f"There is already an environment named {name}.", code="already_exists")
    FormerName.objects.filter(name=name).delete()


def default(user: User) -> Environment:
    """Where the user's sessions start. It is made if need be.

    Anyone can make a user a member, so only one that the user made or chose will do.
    """
    theirs = Q(memberships__default=True) | Q(owner=user)
    found = (
        Environment.objects.filter(theirs, memberships__user=user)
        .order_by("-memberships__default", "id")
        .first()
    )
    return found or first_free(user, FIRST, start=1)


def first_free(user: User, stem: str, start: int = 2) -> Environment:
    """The first of `stem-2`, `stem-3` and so on that is the user's and free, made if need be."""
    names: Iterator[str] = (stem if n == 1 else f"{stem[:110]}-{n}" for n in count(start))
    for name in names:
        if found := of(user).filter(name=name, owner=user).first():
            if found.holder is None:
                return found
        elif not Environment.objects.filter(name=name).exists():
            break
    return create(user, name)


def require_vacant(environment: Environment) -> None:
    if holder := environment.holder:
        raise Conflict(
            f"Environment {environment} is held by session {holder.pk}. Stop that first, with "
            f"POST /v1/environments/{environment}/stop.",
            code="held",
            holder=holder.pk,
        )

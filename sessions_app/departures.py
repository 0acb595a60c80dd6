"""Deleting a user with all that is theirs."""

from django.contrib.auth.models import User
from django.db.models import ProtectedError, QuerySet

from omnigent.core.db import write_tx
from omnigent.core.errors import Conflict
from sessions_app import catalog
from sessions_app.coordination.locking import lock_record
from sessions_app.lifecycle import sessions
from sessions_app.models import Agent, Environment, Session


def borrowers(users: list[User]) -> QuerySet[Session]:
    """Other people's sessions, which would be left without their agent."""
    return Session.objects.filter(agent__owner__in=users).exclude(owner__in=users)


def remove(user: User) -> None:
    """Raises `Conflict` if something is left. The user is then switched off; try again."""
    with write_tx():
        User.objects.filter(pk=user.pk).update(is_active=False)
    roots = Session.objects.filter(owner=user, depth=0)
    left = None
    while left != (left := roots.count()) and left:  # A sweep takes so many at a time.
        sessions.delete_all(roots)
    for agent in Agent.objects.filter(owner=user):
        catalog.remove(agent, user)
    try:
        with write_tx():
            lock_record()
            Environment.objects.filter(owner=user).delete()
            user.delete()
    except ProtectedError:
        raise Conflict(f"{user} is switched off, but still owns something. Try again.") from None

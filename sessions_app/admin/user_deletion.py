"""Deleting a user and everything that they own."""

from django.contrib.auth.models import User
from django.db.models import ProtectedError, QuerySet

from omnigent.core.db import write_tx
from omnigent.core.errors import Conflict
from sessions_app import catalog
from sessions_app.coordination import environments
from sessions_app.lifecycle import sessions
from sessions_app.lifecycle.user_locks import lock_users
from sessions_app.models import Agent, Environment, Session, Usage


def sessions_using_their_agents(users: list[User]) -> QuerySet[Session]:
    """Other people's sessions, which would be left without their agent."""
    return Session.objects.filter(agent__owner__in=users).exclude(owner__in=users)


def remove(user: User) -> None:
    """Deactivate the user, then delete them. Raises `Conflict` if they still own something."""
    with write_tx():
        User.objects.filter(pk=user.pk).update(is_active=False)
    sessions.delete_all(Session.with_hidden.filter(owner=user, depth=0))
    for agent in Agent.objects.filter(owner=user):
        catalog.remove(agent, user)
    try:
        with write_tx():
            owned = Environment.objects.filter(owner=user)
            lock_users(user.pk, *environments.users_of(list(owned)))
            owned.delete()
            Usage.objects.filter(user=user).update(deleted_username=user.username)
            user.delete()
    except ProtectedError:
        raise Conflict(f"{user} is deactivated, but still owns something. Try again.") from None

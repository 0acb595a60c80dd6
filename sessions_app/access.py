"""Who may see and use which sessions and agents."""

from enum import IntEnum

from django.contrib.auth.models import User
from django.db.models import Q, QuerySet

from omnigent.core.errors import Forbidden, NotFound
from sessions_app.models import Agent, Session


class Level(IntEnum):
    NONE = 0
    READ = 1
    EDIT = 2
    MANAGE = 3
    OWNER = 4


def level_of(user: User, session: Session) -> Level:
    return Level.OWNER if session.owner_id == user.pk else Level.NONE


def visible_to(user: User) -> QuerySet[Session]:
    return Session.objects.filter(owner=user)


def reachable_from(session: Session) -> QuerySet[Session]:
    """What the tools of a session may look at."""
    return Session.objects.filter(owner_id=session.owner_id)


def session_for(user: User, session_id: str, needed: Level = Level.READ) -> Session:
    """Raises `NotFound` if the user has no access at all, and `Forbidden` if too little."""
    session = Session.objects.filter(id=session_id).first()
    level = level_of(user, session) if session else Level.NONE
    if session is None or level is Level.NONE:
        raise NotFound(f"Session {session_id} not found.")
    if level < needed:
        raise Forbidden(f"This needs {needed.name.lower()} access; you have {level.name.lower()}.")
    return session


def agent_for(user_id: int, agent_id: str) -> Agent:
    """An installed agent, or one of the user's own."""
    agent = Agent.objects.filter(Q(owner=None) | Q(owner_id=user_id), id=agent_id).first()
    if agent is None:
        raise NotFound(f"Agent {agent_id} not found.")
    return agent

"""Who may see and use which sessions and agents. A child has the access of its root."""

from enum import IntEnum

from django.contrib.auth.models import User
from django.db.models import F, Q, QuerySet, Value

from omnigent.core.errors import Forbidden, NotFound
from omnigent.core.prepared import prepared
from sessions_app.models import Agent, Session, Share


class Level(IntEnum):
    NONE = 0
    READ = 1
    EDIT = 2
    MANAGE = 3
    OWNER = 4


def level_of(user: User, session: Session) -> Level:
    if session.owner_id == user.pk:
        return Level.OWNER
    shares = Share.objects.filter(Q(user=user) | Q(user=None), root_id=session.root_id)
    return Level(max(shares.values_list("level", flat=True), default=Level.NONE))


def can_edit(session: Session, level: Level) -> bool:
    """Whether someone with this level may change the session now."""
    return level is Level.OWNER or (level >= Level.EDIT and session.owner.is_active)


@prepared
def _session(session_id: str) -> QuerySet[Session]:
    return Session.objects.select_related("agent").filter(id=session_id)


def session_for(user: User, session_id: str, needed: Level = Level.READ) -> Session:
    """Raises `NotFound` if the user has no access at all, and `Forbidden` if too little."""
    session = _session.first(session_id)
    if session is None:
        raise NotFound(f"Session {session_id} not found.")
    require(user, session, needed)
    return session


def require(user: User, session: Session, needed: Level) -> None:
    level = level_of(user, session)
    if level is Level.NONE:
        raise NotFound(f"Session {session.id} not found.")
    if level < needed:
        raise Forbidden(f"This needs {needed.name.lower()} access; you have {level.name.lower()}.")
    if needed is Level.EDIT and not can_edit(session, level):
        raise Forbidden("This session is read-only, because its owner was deactivated.")


def visible_to(user: User | int) -> QuerySet[Session]:
    """The sessions in a user's lists and searches. A public session is not listed."""
    shared = Share.objects.filter(user=user).values("root_id")
    return Session.objects.filter(Q(owner=user) | Q(root_id__in=shared))


def own_and_shared_sessions(user: User | int) -> tuple[QuerySet[Session], QuerySet[Session]]:
    """`visible_to` as two querysets that can each use an index, annotated with `level`."""
    return (
        Session.objects.filter(owner=user).annotate(level=Value(Level.OWNER.value)),
        Session.objects.filter(root__shares__user=user).annotate(level=F("root__shares__level")),
    )


def reachable_from(session: Session) -> QuerySet[Session]:
    """The sessions that this session's tools may read."""
    if is_private(session):
        return visible_to(session.owner_id)
    return Session.objects.filter(root_id=session.root_id)


def agent_for(user_id: int, agent_id: str) -> Agent:
    """An installed agent, or one of the user's own."""
    return _agent(Q(owner=None) | Q(owner_id=user_id), agent_id)


def agents_of(user_id: int) -> QuerySet[Agent]:
    """The installed agents and the user's own."""
    return Agent.objects.filter(Q(owner=None) | Q(owner_id=user_id))


def agent_in(session: Session, agent_id: str) -> Agent:
    """An agent that this session's tools may start a child with."""
    return _agent(_startable(session), agent_id)


def agents_in(session: Session) -> QuerySet[Agent]:
    return Agent.objects.filter(_startable(session))


def _startable(session: Session) -> Q:
    if is_private(session):
        return Q(owner=None) | Q(owner_id=session.owner_id)
    return _installed_or_in_tree(session)


def agent_for_child(user: User, parent: Session, agent_id: str) -> Agent:
    """An agent that a person may start a child with.

    A child acts for the tree's owner, in the owner's workspace, so only the owner adds a new agent.
    """
    if user.pk == parent.owner_id:
        return _agent(_installed_or_in_tree(parent) | Q(owner=user), agent_id)
    if (
        Agent.objects.filter(id=agent_id, owner=user)
        .exclude(_installed_or_in_tree(parent))
        .exists()
    ):
        raise Forbidden("Only the session's owner may bring another agent into it.")
    return _agent(_installed_or_in_tree(parent), agent_id)


def _uses_another_users_agent(session: Session) -> bool:
    """Whether it has another user's agent, as the fork of a shared session does."""
    return session.agent.owner_id not in (None, session.owner_id)


def require_agent_access(session: Session) -> None:
    """Another user's agent uses that user's keys, so it needs edit access from that user."""
    if not _uses_another_users_agent(session):
        return
    shares = Share.objects.filter(
        user_id=session.owner_id,
        level__gte=Level.EDIT,
        root__owner_id=session.agent.owner_id,
        root__tree__hidden=None,
        root__tree__agent_id=session.agent_id,
    )
    if not shares.exists():
        raise Forbidden(
            f"The agent {session.agent.name} is another user's, and runs only for those who may "
            "edit one of their sessions with it. Ask for that, or fork with an agent of your own."
        )


def has_editors(session: Session) -> bool:
    """Whether someone besides its owner can tell its model what to do."""
    return Share.objects.filter(root_id=session.root_id, level__gte=Level.EDIT).exists()


def is_private(session: Session) -> bool:
    """Whether only its owner reads what the session's tools return, and controls what they do."""
    tree = Session.objects.filter(root_id=session.root_id, agent__owner__isnull=False)
    return not (
        Share.objects.filter(root_id=session.root_id).exists()
        or tree.exclude(agent__owner_id=session.owner_id).exists()
    )


def _installed_or_in_tree(session: Session) -> Q:
    in_tree = Session.objects.filter(root_id=session.root_id).values("agent_id")
    return Q(owner=None) | Q(id__in=in_tree)


def _agent(among: Q, agent_id: str) -> Agent:
    agent = Agent.objects.filter(among, id=agent_id).first()
    if agent is None:
        raise NotFound(f"Agent {agent_id} not found.")
    return agent

"""Grants and revokes access to a tree."""

from django.contrib.auth.models import User

from omnigent.core.errors import Forbidden, Invalid
from sessions_app.accounts import access, users
from sessions_app.accounts.access import Level
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Session, Share

MAX_SHARES = 1000


def levels(session: Session) -> dict[str, Level]:
    """Who has access, by name, the owner first."""
    shares = Share.objects.filter(root_id=session.root_id).order_by("id")
    return {session.owner.username: Level.OWNER} | {
        name or users.EVERYONE: Level(level)
        for name, level in shares.values_list("user__username", "level")
    }


def grant(tree: Tree, session: Session, by: User, name: str, level: Level) -> None:
    """Set a user's level. An unknown user is created, and sees the session on logging in."""
    _require_control(session, by, name)
    if name == users.EVERYONE and level is not Level.READ:
        raise Invalid(f"{users.EVERYONE} can be given only level 1, read.")
    user = None if name == users.EVERYONE else users.user_named(name)
    if session.shares.exclude(user=user).count() >= MAX_SHARES:
        raise Invalid(f"A session can be shared with {MAX_SHARES} users at most.")
    Share.objects.update_or_create(root=tree.root, user=user, defaults={"level": level})


def revoke(tree: Tree, session: Session, by: User, name: str) -> None:
    """Revoke a user's access, if they have any, and end their open streams."""
    _require_control(session, by, name)
    session.shares.filter(user__username=None if name == users.EVERYONE else name).delete()
    tree.recheck_streams()


def _require_control(session: Session, by: User, name: str) -> None:
    access.require(by, session, Level.MANAGE)  # Under the lock: it may have just been revoked.
    if session.parent_id:
        raise Invalid(f"A child follows its root; share the session {session.root_id} instead.")
    if name == by.username:
        raise Forbidden("You cannot change your own access.")
    if name == session.owner.username:
        raise Forbidden("The owner's access cannot be changed.")

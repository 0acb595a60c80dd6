"""The tool with which an agent shares a session, in its owner's name."""

from collections.abc import Iterator
from typing import Literal

from django.contrib.auth.models import User

from omnigent.core.errors import Forbidden
from omnigent.core.text import Json
from runners.tools.base import Effect, Tool, Use, tool
from runners.work import Work
from sessions_app import access, accounts
from sessions_app.access import Level
from sessions_app.lifecycle import shares
from sessions_app.lifecycle.tree import locked
from sessions_app.models import Item, Session


def offer(work: Work) -> Iterator[Tool]:
    if work.spec.sharing != "none":
        yield sys_session_share


# Not `Effect.TREE`: the session may be in another tree, and no transaction locks two.
@tool(Effect.OUTSIDE)
def sys_session_share(
    use: Use,
    user_id: str,
    level: Literal["read", "edit", "manage"] = "read",
    session_id: str | None = None,
) -> Json:
    """Give a user access to a top-level session; by default the one that you work in.
    The user `__public__` is everyone, and can only read."""
    if user_id == accounts.EVERYONE and use.work.spec.sharing != "public":
        raise Forbidden(f"Sharing with {user_id} needs `agent_session_sharing: public`.")
    _require_managers_only(use.session)
    target = access.reachable_from(use.session).filter(id=session_id or use.session.root_id).first()
    if target is None:
        return {"error": "session_not_found", "session_id": session_id}
    with locked(target.root_id) as tree:
        shares.grant(tree, target, use.session.owner, user_id, Level[level.upper()])
    return {"shared": True, "session_id": target.id, "user_id": user_id, "level": level}


def _require_managers_only(session: Session) -> None:
    """Otherwise an editor could talk the agent into what they may not do themselves."""
    managers = [name for name, level in shares.levels(session).items() if level >= Level.MANAGE]
    authors = Item.objects.filter(session__root_id=session.root_id).values("created_by")
    if other := User.objects.filter(username__in=authors).exclude(username__in=managers).first():
        raise Forbidden(
            f"{other.username} has written in this session and may not share it, so you may not "
            "either. Its owner can share it by hand."
        )

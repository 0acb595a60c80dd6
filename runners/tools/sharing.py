"""The tool that shares a session on behalf of its owner."""

from collections.abc import Iterator
from typing import Literal

from django.contrib.auth.models import User

from omnigent.core.errors import Forbidden
from omnigent.core.text import Json
from runners.tools.base import Effect, Invocation, Tool, tool
from runners.turn_context import TurnContext
from sessions_app.accounts import shares, users
from sessions_app.accounts.access import Level
from sessions_app.lifecycle.transactions import locked
from sessions_app.models import Item, Session


def offer(ctx: TurnContext) -> Iterator[Tool]:
    if ctx.spec.sharing != "none":
        yield sys_session_share


# Not `Effect.TREE`: the session may be in another tree, and no transaction locks two.
@tool(Effect.OUTSIDE)
def sys_session_share(
    inv: Invocation,
    user_id: str,
    level: Literal["read", "edit", "manage"] = "read",
    session_id: str | None = None,
) -> Json:
    """Give a user access to a top-level session; by default the one that you work in.
    The user `__public__` is everyone, and can only read."""
    if user_id == users.EVERYONE and inv.ctx.spec.sharing != "public":
        raise Forbidden(f"Sharing with {user_id} needs `agent_session_sharing: public`.")
    _require_managers_only(inv.session)
    target = inv.find_session(session_id or inv.session.root_id)
    with locked(target.root_id) as tree:
        shares.grant(tree, target, inv.session.owner, user_id, Level[level.upper()])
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

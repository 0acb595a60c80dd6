"""Limits on a tree's depth and size, and on the size of a session's labels and variables."""

from omnigent.core.errors import Conflict, Invalid
from omnigent.core.text import Json, to_json
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Dispatch, Session

MAX_CHARACTERS = {"labels": 100_000, "variables": 1_000_000}  # Of one session, as JSON.


class LimitExceeded(Conflict):
    code = "limit_exceeded"


def check_tree_limits(tree: Tree, parent: Session, children: int = 1) -> None:
    depth, size = tree.root.tree_limits()
    if parent.depth >= depth:
        raise LimitExceeded(
            f"The limit max_depth ({depth}) is reached: this session can have no children."
        )
    if tree.root.tree_size + children > size:
        raise LimitExceeded(
            f"The limit max_sessions ({size}) is reached: the tree has {tree.root.tree_size} "
            f"sessions, and no room for {children} more."
        )


def check_concurrency(
    parent: Session, agent_name: str, limit: int | None, child: Session | None = None
) -> None:
    """A sub-agent's `max_sessions` caps how many of it work for one parent at a time."""
    if limit:
        at_work = Dispatch.objects.filter(
            parent=parent, state__in=Dispatch.OPEN, agent_name=agent_name, turn=None
        )
        if len(set(at_work.values_list("child", flat=True)) - {child and child.id}) >= limit:
            raise LimitExceeded(
                f"The limit max_sessions ({limit}) of {agent_name} is reached. "
                "Wait for one of them to finish."
            )


def fits(field: str, value: Json) -> bool:
    return len(to_json(value)) <= MAX_CHARACTERS[field]


def check_size(field: str, value: Json) -> None:
    if not fits(field, value):
        raise Invalid(
            f"{field}: a session's may have {MAX_CHARACTERS[field]:,} characters together, as JSON."
        )

"""Stopping the work of users who were deactivated, and so can no longer see or stop it."""

from typing import Any

from django.contrib.auth.models import User
from django.db.models import Q, QuerySet

from omnigent.core.prepared import prepared
from sessions_app.lifecycle import elicitations, stopping
from sessions_app.lifecycle.sweeping import only_if
from sessions_app.lifecycle.transactions import sweep
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Session, Timer, Turn


@prepared
def _their_busy_roots() -> QuerySet[Any, str]:
    open_work: tuple[QuerySet[Any], ...] = (
        Turn.objects.filter(finished_at=None, background=False),
        # A background call is either due or waits for a person.
        Turn.objects.filter(due_at__isnull=False),
        elicitations.pending().filter(Q(turn__isnull=False) | Q(ruling__phase="request")),
        Timer.objects.all(),
    )
    theirs = (rows.filter(session__owner__is_active=False).order_by() for rows in open_work)
    first, *others = (rows.values_list("session__root_id", flat=True) for rows in theirs)
    return first.union(*others)


@only_if(lambda: User.objects.filter(is_active=False))
def stop_their_trees() -> None:
    """The keeper polls for this, so it works however the user was deactivated."""
    if root_ids := _their_busy_roots():
        sweep(Session.objects.filter(id__in=root_ids, owner__is_active=False), "id", _stop)


def _stop(tree: Tree, root: Session) -> None:
    stopping.stop(tree, tree.root, "The session's owner was deactivated.")

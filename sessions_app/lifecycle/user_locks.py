"""The lock on what a user's trees share: the coordination record and the user's policy state.

A transaction locks at most one tree, then users, then at most the name of a new environment. So
what a change means for another tree is left as a row, on which that tree acts later.

An environment is covered by its owner's lock, so locking a user also locks the owner of each
environment that the user is a member of. Users who share no environment never wait for each other.
"""

from django.db import connection, transaction
from django.db.models import QuerySet

from omnigent.core.db import lock_names
from omnigent.core.prepared import prepared
from sessions_app.models import Membership


@prepared
def _environment_owners(user_id: int) -> QuerySet[Membership, int]:
    return Membership.objects.filter(user=user_id).values_list("environment__owner", flat=True)


def lock_users(*user_ids: int) -> None:
    """Lock these users until the transaction ends. On SQLite, the write lock already does that.

    The first call in a transaction must name every user that a later call will. To change a
    membership, name the member too.
    """
    if connection.vendor != "postgresql":
        return
    needed = _with_owners(user_ids)
    while True:
        with transaction.atomic():
            lock_names(*(f"user {user_id}" for user_id in needed))
            held, needed = needed, _with_owners(user_ids)
            if needed <= held:
                return
            # A membership was added meanwhile. Release the locks, to take them all in order.
            transaction.set_rollback(True)


def _with_owners(user_ids: tuple[int, ...]) -> set[int]:
    return set(user_ids).union(*map(_environment_owners, set(user_ids)))

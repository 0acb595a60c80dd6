"""Which top-level sessions have ended their work since a user last looked at them."""

from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime

from django.contrib.auth.models import User
from django.db import IntegrityError
from django.db.models import Exists, OuterRef, Q, QuerySet

from omnigent.core.db import TRANSIENT_DB_ERRORS, write_tx
from sessions_app.models import ReadMark, Session

NEVER = datetime(1970, 1, 1, tzinfo=UTC)


def only_unread(user: User, roots: QuerySet[Session]) -> QuerySet[Session]:
    marks = ReadMark.objects.filter(user=user)
    all_read = marks.filter(root=None).values_list("read_until", flat=True).first() or NEVER
    read = marks.filter(root=OuterRef("pk"), read_until__gte=OuterRef("updated_at"))
    return roots.filter(~Exists(read), outcome__isnull=False, updated_at__gt=all_read)


def unread_ids(user: User, root_ids: Collection[str]) -> set[str]:
    roots = only_unread(user, Session.objects.filter(id__in=root_ids))
    return set(roots.values_list("id", flat=True))


def mark_read(user: User, root: Session) -> None:
    """Record that the user has seen the session as it is in `root`."""
    marks = ReadMark.objects.filter(Q(root=root) | Q(root=None), user=user)
    if root.outcome and not marks.filter(read_until__gte=root.updated_at).exists():
        # A page must still open if the disk is full, or the session was just deleted.
        with suppress(IntegrityError, *TRANSIENT_DB_ERRORS):
            _store(user, root, root.updated_at)


def mark_all_read(user: User, until: datetime) -> None:
    _store(user, None, until)


def _store(user: User, root: Session | None, until: datetime) -> None:
    with write_tx():
        mark, _ = ReadMark.objects.get_or_create(
            user=user, root=root, defaults={"read_until": until}
        )
        ReadMark.objects.filter(pk=mark.pk, read_until__lt=until).update(read_until=until)

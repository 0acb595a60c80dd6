"""The database queries of a stream. They run on a small pool of threads."""

from dataclasses import dataclass

from django.db.models import OuterRef, QuerySet, Subquery, TextField
from django.db.models.functions import Cast, Length

from sessions_app import wire
from sessions_app.models import Event, Item, Session

BATCH = 500
BATCH_BYTES = 2**20


@dataclass(frozen=True)
class Position:
    last: int
    pruned: int


def position(root_id: str) -> Position | None:
    """Returns a tree's last and last pruned event numbers, or None if it is deleted."""
    row = Session.objects.filter(id=root_id).values_list("last_event", "pruned_event").first()
    return Position(*row) if row else None


def batch(root_id: str, after: int, through: int, only: str | None) -> tuple[list[wire.Frame], int]:
    """Returns the first stored events in that range, and the last number that they cover.

    `only` limits them to one session.
    """
    rows = Event.objects.filter(root_id=root_id, number__gt=after).order_by("number")
    rows = rows.filter(session_id=only) if only else rows
    rows = rows.exclude(session_id__in=Session.deleted().filter(root_id=root_id).values("id"))
    through = _last_that_fits(rows, min(through, after + BATCH))
    events = list(rows.filter(number__lte=through))
    items = Item.objects.in_bulk([event.item_seq for event in events if event.item_seq])
    frames = [
        wire.frame(event, items.get(event.item_seq))
        for event in events
        if event.item_seq is None or event.item_seq in items
    ]
    return frames, through


def _last_that_fits(rows: QuerySet[Event], through: int) -> int:
    """Limits a batch by size, because it stays in memory until the client has read it."""
    size = Length(Cast("data", TextField()))
    of_item = Item.objects.filter(seq=OuterRef("item_seq")).values(size=size)
    sizes = rows.filter(number__lte=through).values_list("number", size, Subquery(of_item))
    total = 0
    for number, own, items in sizes:
        total += own + (items or 0)
        if total > BATCH_BYTES:
            return number
    return through

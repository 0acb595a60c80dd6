"""What a stream reads from the database. These run on a small pool of threads."""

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
    """How far a tree's events go, or None if the tree is gone."""
    row = Session.objects.filter(id=root_id).values_list("last_event", "pruned_event").first()
    return Position(*row) if row else None


def batch(root_id: str, after: int, through: int, only: str | None) -> tuple[list[wire.Frame], int]:
    """The first stored events in that range, and the number up to which they go.

    They are those of one session, if `only` names it.
    """
    rows = Event.objects.filter(root_id=root_id, number__gt=after).order_by("number")
    rows = rows.filter(session_id=only) if only else rows
    through = _what_fits(rows, min(through, after + BATCH))
    events = list(rows.filter(number__lte=through))
    items = Item.objects.in_bulk([event.item_seq for event in events if event.item_seq])
    frames = [
        wire.frame(event, items.get(event.item_seq))
        for event in events
        if event.item_seq is None or event.item_seq in items
    ]
    return frames, through


def _what_fits(rows: QuerySet[Event], through: int) -> int:
    """A batch stays in memory until its client has read it, so it is weighed before it is read."""
    size = Length(Cast("data", TextField()))
    of_item = Item.objects.filter(seq=OuterRef("item_seq")).values(size=size)
    sizes = rows.filter(number__lte=through).values_list("number", size, Subquery(of_item))
    total = 0
    for number, own, items in sizes:
        total += own + (items or 0)
        if total > BATCH_BYTES:
            return number
    return through

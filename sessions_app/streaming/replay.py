"""What a stream reads from the database. These run on a small pool of threads."""

from dataclasses import dataclass

from sessions_app import wire
from sessions_app.models import Event, Item, Session

BATCH = 500


@dataclass(frozen=True)
class Position:
    last: int
    pruned: int


def position(root_id: str) -> Position | None:
    """How far a tree's events go, or None if the tree is gone."""
    row = Session.objects.filter(id=root_id).values_list("last_event", "pruned_event").first()
    return Position(*row) if row else None


def frames(root_id: str, after: int, through: int, only: str | None) -> list[wire.Frame]:
    """The stored events in that range, of one session if `only` names it."""
    rows = Event.objects.filter(root_id=root_id, number__gt=after, number__lte=through)
    events = list((rows.filter(session_id=only) if only else rows).order_by("number"))
    items = Item.objects.in_bulk([event.item_seq for event in events if event.item_seq])
    return [
        wire.frame(event, items.get(event.item_seq))
        for event in events
        if event.item_seq is None or event.item_seq in items
    ]

"""A tree during its transaction: its sessions, and the events that their changes cause."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from django.db import models, transaction
from django.utils import timezone

from omnigent.core.bus import bus, tree_topic
from omnigent.core.errors import NotFound
from omnigent.core.prepared import insert_all, new, prepared, update
from omnigent.core.text import Json
from sessions_app import content, wire
from sessions_app.models import Event, Item, SearchText, Session, Turn
from sessions_app.models.search import distinct_words
from sessions_app.wire import events


def write(row: models.Model, **fields: Any) -> None:
    """Set these fields on a row, and store them now."""
    for name, value in fields.items():
        setattr(row, name, value)
    update(row, fields)


@prepared
def _member(root_id: str, session_id: str) -> models.QuerySet[Session]:
    return Session.with_hidden.filter(id=session_id, root_id=root_id)


def _copied(value: Any) -> Any:
    """A copy of nested containers that shares the objects in them."""
    if isinstance(value, dict):
        copied = value.copy()
        copied.update((key, _copied(each)) for key, each in value.items())
        return copied
    return value.copy() if isinstance(value, list | set) else value


class Tree:
    """Holds one instance of each session, and stores their changes together at the end."""

    def __init__(self, root: Session) -> None:
        self.root = root
        self.now = timezone.now()
        self._sessions = {root.id: root}
        self.has_unfinished_stop = False
        self.known_turns: dict[str, Turn] = {}  # Those that it has queued or claimed, by id.
        # The turn whose runner opened this transaction, and the latest one that ended in it.
        self.acting_turn_id: str | None = None
        self.ended_turn_id: str | None = None
        self._touched: dict[str, None] = {}  # A set that keeps its order.
        self._changed: dict[str, set[str]] = {}
        self._events: list[tuple[Event, Item | None]] = []
        self._search_texts: list[SearchText] = []
        self._later: list[Callable[[], object]] = []

    def session(self, session_id: str) -> Session:
        """It may be hidden, because a stop must reach deleted sessions too."""
        if session_id not in self._sessions:
            found = _member.first(self.root.id, session_id)
            if found is None:
                raise NotFound(f"Session {session_id} not found.")
            self.adopt(found)
        return self._sessions[session_id]

    def adopt(self, session: Session) -> Session:
        """This transaction's instance of a session that was read or made inside it."""
        if session.agent_id == self.root.agent_id:
            session.agent = self.root.agent
        return self._sessions.setdefault(session.id, session)

    def lineage(self, session: Session) -> Iterator[Session]:
        """The session, then its ancestors up to the root."""
        yield session
        while session.parent_id:
            session = self.session(session.parent_id)
            yield session

    def subtree(self, session: Session) -> list[Session]:
        """The session and its descendants, parents first."""
        found, level = [], [session]
        while level:
            found += level
            level = [self.adopt(child) for child in Session.objects.filter(parent__in=level)]
        return found

    def change(self, session: Session, **fields: Any) -> None:
        """Change a session. Queries see it only after `flush`."""
        changed = self._changed.setdefault(session.id, set())
        if fields.get("title", session.title) != session.title:
            if session.title:
                self._store_search_texts()
                SearchText.objects.filter(session=session, item=None).delete()
            self.index_title(session, fields["title"])
        for name, value in {"updated_at": self.now, **fields}.items():
            if getattr(session, name) != value:
                setattr(session, name, value)
                changed.add(name)

    def change_all(self, session_ids: Collection[str], **fields: Any) -> None:
        """Change many sessions with one statement, and without loading them."""
        Session.with_hidden.filter(id__in=session_ids).update(**fields)
        for session_id in self._sessions.keys() & session_ids:
            vars(self._sessions[session_id]).update(fields)

    def touch(self, session: Session) -> None:
        """Have `engine.advance` look at a session, whose rows have changed."""
        self._touched[session.id] = None

    def is_touched(self, session: Session) -> bool:
        return session.id in self._touched

    def next_touched(self) -> Session | None:
        if not self._touched:
            return None
        del self._touched[session_id := next(iter(self._touched))]
        return self.session(session_id)

    def record_ending(self, session: Session, outcome: str, error: Json | None = None) -> None:
        """Store how a session's latest work ended. With an error, it then reads `failed`."""
        self.change(session, last_outcome=outcome, last_error=error)
        self.touch(session)

    def emit(self, session: Session, event: events.Event) -> None:
        """Adds an event to a session's stream."""
        item = event.item if isinstance(event, events.ItemChange) else None
        self.root.last_event += 1
        self._changed.setdefault(self.root.id, set()).add("last_event")
        row = new(
            Event,
            root_id=self.root.id,
            number=self.root.last_event,
            session_id=session.id,
            type=event.type,
            data=event.fields(),
            item_seq=item.seq if item else None,
            created_at=self.now,
        )
        self._events.append((row, item))

    def index_items(self, items: Iterable[Item]) -> None:
        """Makes the messages among these newly stored items searchable."""
        for item in items:
            if item.type == "message" and (text := content.visible_text(item.data)):
                row = new(SearchText, session_id=item.session_id, item_id=item.seq)
                row.words = distinct_words(text)
                self._search_texts.append(row)

    def index_title(self, session: Session, title: str | None) -> None:
        if title:
            self._search_texts.append(
                new(SearchText, session_id=session.id, words=distinct_words(title))
            )

    def _store_search_texts(self) -> None:
        insert_all(self._search_texts)
        self._search_texts = []

    def after_commit(self, action: Callable[[], object]) -> None:
        """Do this once the events are published. If it raises, that is only logged."""
        self._later.append(action)

    def recheck_streams(self) -> None:
        """Make this tree's streams ask again whether they may go on."""
        self.after_commit(lambda: bus().publish(tree_topic(self.root.id), None))

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """If the block raises, undo what it did to the database, this tree and its sessions.

        Sessions that it loaded are forgotten. Instances of other models are not restored.
        """
        own = {name: _copied(value) for name, value in vars(self).items()}
        sessions = [(session, vars(session).copy()) for session in self._sessions.values()]
        try:
            with transaction.atomic():
                yield
        except BaseException:
            vars(self).update(own)
            for session, before in sessions:
                session.__dict__ = before
            raise

    def flush(self) -> None:
        for session_id, fields in self._changed.items():
            update(self._sessions[session_id], fields)
        self._changed.clear()
        self._store_search_texts()
        if self._events:
            insert_all([event for event, _ in self._events])
            frames = [wire.frame(event, item) for event, item in self._events]
            transaction.on_commit(lambda: bus().publish(tree_topic(self.root.id), frames))
            self._events = []

    def finish(self) -> None:
        self.flush()
        for action in self._later:
            transaction.on_commit(lambda action=action: action(), robust=True)  # type: ignore[misc]

"""The one transaction in which a tree changes, and the events that it causes."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from django.db import models, transaction
from django.utils import timezone

from omnigent.core.bus import bus, tree_topic
from omnigent.core.db import AWAY, write_tx
from omnigent.core.errors import NotFound
from omnigent.core.prepared import insert, insert_all, prepared, update
from sessions_app import wire
from sessions_app.models import Event, Item, Session

log = logging.getLogger(__name__)
Row = TypeVar("Row", bound=models.Model)


def write(row: models.Model, **fields: Any) -> None:
    """Set these fields on a row, and store them now."""
    for name, value in fields.items():
        setattr(row, name, value)
    update(row, fields)


@prepared
def _locked_root(root_id: str) -> models.QuerySet[Session]:
    roots = Session.objects.select_related("agent").select_for_update(of=["self"], no_key=True)
    return roots.filter(id=root_id)


@prepared
def _member(root_id: str, session_id: str) -> models.QuerySet[Session]:
    return Session.objects.filter(id=session_id, root_id=root_id)


class Tree:
    """Holds one instance of each session, and stores their changes together at the end."""

    def __init__(self, root: Session) -> None:
        self.root = root
        self.now = timezone.now()
        self._sessions = {root.id: root}
        self._changed: dict[str, set[str]] = {}
        self._events: list[tuple[Event, Item | None]] = []
        self._later: list[Callable[[], object]] = []

    def session(self, session_id: str) -> Session:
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
        for name, value in {"updated_at": self.now, **fields}.items():
            if getattr(session, name) != value:
                setattr(session, name, value)
                changed.add(name)

    def emit(self, session: Session, type_: str, item: Item | None = None, /, **data: Any) -> None:
        """Put an event on a session's stream."""
        self.root.last_event += 1
        self._changed.setdefault(self.root.id, set()).add("last_event")
        event = Event(
            root_id=self.root.id,
            number=self.root.last_event,
            session_id=session.id,
            type=type_,
            data=data,
            item_seq=item.seq if item else None,
            created_at=self.now,
        )
        self._events.append((event, item))

    def after_commit(self, action: Callable[[], object]) -> None:
        """Do this once the events are published. If it raises, that is only logged."""
        self._later.append(action)

    def recheck_streams(self) -> None:
        """Make this tree's streams ask again whether they may go on."""
        self.after_commit(lambda: bus().publish(tree_topic(self.root.id), None))

    def flush(self) -> None:
        for session_id, fields in self._changed.items():
            update(self._sessions[session_id], fields)
        self._changed.clear()
        if self._events:
            insert_all([event for event, _ in self._events])
            frames = [wire.frame(event, item) for event, item in self._events]
            transaction.on_commit(lambda: bus().publish(tree_topic(self.root.id), frames))
            self._events = []

    def finish(self) -> None:
        self.flush()
        for action in self._later:
            transaction.on_commit(lambda action=action: action(), robust=True)  # type: ignore[misc]


@contextmanager
def locked(root_id: str) -> Iterator[Tree]:
    """Lock a tree for one transaction. Raises `NotFound` if it is gone."""
    with write_tx(root_id):
        root = _locked_root.first(root_id)
        if root is None:
            raise NotFound(f"Session {root_id} not found.")
        tree = Tree(root)
        yield tree
        tree.finish()


@contextmanager
def planted(root: Session) -> Iterator[Tree]:
    """Store a new root, in a transaction of its tree."""
    with write_tx():
        root.root_id = root.id
        tree = Tree(insert(root))
        yield tree
        tree.finish()


def sweep(due: models.QuerySet[Row], root_field: str, act: Callable[[Tree, Row], None]) -> None:
    """Act on each row that is due, under its tree's lock, and once however many keepers look."""
    by_root: dict[str, list[Any]] = {}
    for root_id, key in due.values_list(root_field, "pk")[:1000]:
        by_root.setdefault(root_id, []).append(key)
    for root_id, keys in by_root.items():
        try:
            with locked(root_id) as tree:
                for key in keys:
                    if row := due.filter(pk=key).first():
                        act(tree, row)
        except NotFound:
            continue
        except AWAY:
            raise
        except Exception:  # One tree's trouble must not hold up the others.
            log.exception("Cannot attend to tree %s", root_id)

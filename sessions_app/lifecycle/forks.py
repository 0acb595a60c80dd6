"""Copying a session's history into a new top-level session.

The copy is made in short transactions, and is hidden until the last one.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from django.contrib.auth.models import User
from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast, Length
from django.utils import timezone

from files.models import File
from omnigent.core.db import TRANSIENT_DB_ERRORS, separately
from omnigent.core.errors import Conflict, Invalid, NotFound
from omnigent.core.ids import new_id
from omnigent.core.text import Json
from sessions_app.lifecycle import outputs, sessions
from sessions_app.lifecycle.sweeping import only_if
from sessions_app.lifecycle.transactions import locked, locked_batch, new_tree
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Agent, Item, Policy, Session, WholeOutput

ROWS, CHARACTERS = 500, 1_000_000  # A batch ends when it has reached either.
ABANDONED_AFTER = timedelta(minutes=1)  # Since its latest batch.


def fork(
    source: Session,
    owner: User,
    *,
    title: str | None = None,
    up_to_response_id: str | None = None,
    agent: Agent | None = None,
    model_override: str | None = None,
    prepare: Callable[[Session], Json] | None = None,
) -> Session:
    """The copy has the items, files and policies under new ids, and no children and no runner.

    It has the history as it was at the start. Only the last transaction takes an `Idempotency-Key`.
    `prepare` gets the hidden copy outside any transaction, and returns fields to set on it.
    """
    with separately(), locked(source.root_id) as tree:
        source = tree.session(source.id)
        source.require_visible()
        last = _last_item(source, up_to_response_id)
        copy = Session(
            owner=owner,
            agent=agent or source.agent,
            sub_agent_name=None if agent else source.sub_agent_name,
            title=title or f"Fork of {source.title or source.agent_name}"[:200],
            labels={k: v for k, v in source.labels.items() if not k.startswith("omnigent.")},
            variables=source.variables,
            policy_state=source.policy_state,
            model_override=model_override or (None if agent else source.model_override),
            reasoning_effort=source.reasoning_effort,
            round=source.round + 1,
            hidden=Session.Hidden.COPYING,
        )
        items = Item.objects.filter(session=source, seq__lte=last.seq if last else 0)
        if last and up_to_response_id:
            # A message that was queued meanwhile is stored earlier, but comes after that response.
            items = items.exclude(type="message", round__gt=last.round)
        with new_tree(copy):
            policies = list(source.policies.order_by("id"))
            for policy in policies:
                policy.id, policy.session = new_id(), copy
                policy.trusted &= owner.is_superuser
            Policy.objects.bulk_create(policies)
    try:
        with separately():
            _copy_items(items, copy, _copy_files(source, copy, last))
            fields = prepare(copy) if prepare else {}
        with _writing_to(copy) as tree:
            # Rows go only after their session is hidden. So if it is not, none was missed.
            if not Session.objects.filter(id=source.id).exists():
                raise NotFound(f"Session {source.id} not found.")
            tree.change(tree.root, hidden=None, **fields)
    except Exception:
        with suppress(*TRANSIENT_DB_ERRORS), separately():  # The sweep is the second chance.
            sessions.delete_all(_unfinished().filter(id=copy.id))
        raise
    return tree.root


def _unfinished() -> QuerySet[Session]:
    return Session.with_hidden.filter(hidden=Session.Hidden.COPYING)


@only_if(_unfinished)
def discard_abandoned() -> None:
    """Delete the copies that a crash has cut short."""
    sessions.delete_all(_unfinished().filter(updated_at__lt=timezone.now() - ABANDONED_AFTER))


def _last_item(source: Session, response_id: str | None) -> Item | None:
    items = source.items.order_by("seq").only("round", "session")
    if not response_id:
        return items.last()
    if last := items.filter(response_id=response_id).last():
        return last
    raise Invalid(f"up_to_response_id: this session has no response {response_id}.")


@contextmanager
def _writing_to(copy: Session) -> Iterator[Tree]:
    with locked_batch(copy.id) as tree:
        if tree.root.hidden != Session.Hidden.COPYING:
            raise Conflict("The fork was discarded before it was complete. Try again.")
        tree.change(tree.root)  # Its `updated_at` shows that it is not abandoned.
        yield tree


def _copy_files(source: Session, copy: Session, last: Item | None) -> dict[str, str]:
    """Copy the files that were not added after `last`. Returns each one's new id by its old one."""
    renamed: dict[str, str] = {}
    later = source.items.filter(
        seq__gt=last.seq if last else 0,
        type="resource_event",
        data__event_type="session.resource.created",
    )
    added_later = {data["resource_id"] for data in later.values_list("data", flat=True)}
    ids = sorted(set(source.files.values_list("id", flat=True)) - added_later)
    for start in range(0, len(ids), ROWS):
        # The source's lock holds the bytes in place until the copies share them.
        with locked_batch(source.root_id) as tree, _writing_to(copy):
            tree.session(source.id).require_visible()
            files = File.objects.filter(id__in=ids[start : start + ROWS]).order_by("id")
            copies = {file.id: file.copy_for(copy.id) for file in files}
            File.objects.bulk_create(copies.values())
        renamed |= {old: file.id for old, file in copies.items()}
    return renamed


def _copy_items(items: QuerySet[Item], copy: Session, renamed: dict[str, str]) -> None:
    for keys in _batches(items):
        batch = list(Item.objects.filter(seq__in=keys).order_by("seq"))
        long = [(item, item.id) for item in batch if "total_chars" in item.data]
        whole = WholeOutput.objects.filter(item__in=[item.seq for item, _ in long])
        texts = dict(whole.values_list("item__id", "text"))
        if len(batch) < len(keys) or len(texts) < len(long):
            raise Conflict("The session lost items while it was being forked. Try again.")
        renamed |= {item.id: new_id() for item in batch}
        copies = [_copy(item, copy, renamed) for item in batch]
        with _writing_to(copy) as tree:
            tree.index_items(Item.objects.bulk_create(copies))
            outputs.store_full_text((item, texts[old_id]) for item, old_id in long)


def _batches(items: QuerySet[Item]) -> Iterator[list[int]]:
    sizes = (Length(Cast(field, TextField())) for field in ("data", "private"))
    keys, characters = [], 0
    for key, *parts in items.order_by("seq").values_list("seq", "data__total_chars", *sizes):
        keys.append(key)
        characters += sum(filter(None, parts))
        if len(keys) == ROWS or characters >= CHARACTERS:
            yield keys
            keys, characters = [], 0
    if keys:
        yield keys


def _copy(item: Item, session: Session, renamed: dict[str, str]) -> Item:
    if item.type == "message":
        for block in (*item.data["content"], *(item.private or {}).get("content", ())):
            _rename(block, "file_id", renamed)
    elif item.type == "resource_event":
        _rename(item.data, "resource_id", renamed)
        _rename(item.data.get("resource") or {}, "id", renamed)
    elif item.type == "compaction":
        _rename(item.data, "last_item_id", renamed)
    item.pk, item.id, item.session = None, renamed[item.id], session
    item.round = min(item.round, session.round)  # The source may have put a message off since.
    item.status = Item.Status.COMPLETED
    return item


def _rename(holder: Json, key: str, renamed: dict[str, str]) -> None:
    if holder.get(key) in renamed:
        holder[key] = renamed[holder[key]]

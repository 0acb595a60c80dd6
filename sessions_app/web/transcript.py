"""A session's items as the entries that a page shows."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from django.db.models import Q, QuerySet, TextField
from django.db.models.functions import Cast, Length

from files.models import File
from omnigent.core.text import Json, to_json
from sessions_app import content, wire
from sessions_app.lifecycle import elicitations
from sessions_app.lifecycle.endings import OUTCOME_OF_ERROR, POLICY_DENIED
from sessions_app.lifecycle.task_results import notice_result
from sessions_app.models import Call, Dispatch, Item, Outcome, Session
from sessions_app.web import badges, markdown
from sessions_app.web.calls import CallDisplay

PAGE_SIZE, PAGE_CHARS = 60, 400_000  # A page ends when it has reached either.
RENDERED_CHARS = 13_000  # Of Markdown that is not cached, while a page loads.
MARKDOWN_KINDS = ("assistant", "result", "compaction")
BUDGET_MESSAGE = "The budget is spent"


@dataclass
class Entry:
    item: Item
    kind: str
    text: str = ""
    call: CallDisplay | None = None
    files: list[File] = field(default_factory=list)
    badge: badges.Badge | None = None  # The outcome of a result or an error, unless "completed".
    has_child: bool = False  # A fork has its source's results, but not the children.
    deferred: bool = False  # Shown as plain text, until the browser asks for its HTML.


class Page(NamedTuple):
    entries: list[Entry]
    earlier: str = ""  # The query string for the entries that precede it, if there are any.
    later: str = ""  # The same for those that follow it and are not shown yet.


def shown_items(session: Session) -> QuerySet[Item]:
    """The items that become entries.

    Outputs are left out, because each is shown with its call. So are resource events, except for
    files that an agent produced.
    """
    made = session.files.filter(produced=True).values_list("id", flat=True)
    marks = Q(data__event_type="session.resource.created", data__resource_id__in=list(made))
    items = session.items.exclude(type="function_call_output").defer("private")
    return items.filter(~Q(type="resource_event") | marks).order_by("seq")


def latest(session: Session, before: int | None = None) -> Page:
    """The last page of entries, or the last one before an item."""
    items = shown_items(session).filter(seq__lt=before) if before else shown_items(session)
    found, has_more = _first_page(items.reverse())
    shown = entries(session, found[::-1])
    _defer_rendering(shown[::-1])
    return Page(shown, earlier=f"before={found[-1].seq}" if has_more else "")


def between(session: Session, start: int, before: int) -> Page:
    """The first page of entries from the item `start` up to the item `before`."""
    found, has_more = _first_page(shown_items(session).filter(seq__gte=start, seq__lt=before))
    shown = entries(session, found)
    _defer_rendering(shown)
    return Page(shown, later=f"start={found[-1].seq + 1}&before={before}" if has_more else "")


def opening(session: Session, wanted: int | None) -> list[Page]:
    """The pages that a chat opens with: its last, and one that starts at the item `wanted`."""
    last = latest(session)
    if wanted is None or not last.earlier or wanted >= last.entries[0].item.seq:
        return [last]
    first = between(session, wanted, last.entries[0].item.seq)
    if shown_items(session).filter(seq__lt=wanted).exists():
        first = first._replace(earlier=f"before={wanted}")
    return [first, Page(last.entries)]


def in_pages(items: QuerySet[Item]) -> Iterator[list[Item]]:
    """All of these items, which are ordered by `seq`, a page at a time."""
    found, has_more = _first_page(items)
    yield found
    while has_more:
        found, has_more = _first_page(items.filter(seq__gt=found[-1].seq))
        yield found


def _first_page(items: QuerySet[Item]) -> tuple[list[Item], bool]:
    """Returns a page of items, and whether more follow."""
    sizes = list(items.values_list("seq", Length(Cast("data", TextField())))[: PAGE_SIZE + 1])
    keys, chars = [], 0
    for key, size in sizes[:PAGE_SIZE]:
        if chars < PAGE_CHARS:
            keys.append(key)
            chars += size
    found = list(items.filter(seq__in=keys))
    return found, bool(found) and len(sizes) > len(keys)


def _defer_rendering(shown: list[Entry]) -> None:
    """Keeps a first load quick. The entries are given in the order in which they will be seen."""
    room = RENDERED_CHARS
    for entry in shown:
        is_markdown = entry.kind in MARKDOWN_KINDS and len(entry.text) <= markdown.MAX_MARKDOWN
        if is_markdown and markdown.cached(entry.text) is None:
            entry.deferred = len(entry.text) > room
            room -= 0 if entry.deferred else len(entry.text)


def entries(session: Session, items: list[Item]) -> list[Entry]:
    """`items` must be consecutive rows of `shown_items`."""
    calls = _calls(session, [item for item in items if item.type == "function_call"])
    named = {item.seq: _file_ids(item) for item in items}
    files = session.files.in_bulk([key for keys in named.values() for key in keys])
    outcomes = _task_outcomes(session, items)
    return [
        Entry(
            item,
            *_kind_and_text(item),
            call=calls.get(item.seq),
            files=[files[key] for key in named[item.seq] if key in files],
            badge=_badge(item, outcomes),
            has_child=item.data.get("notice", {}).get("task_id") in outcomes,
        )
        for item in items
    ]


def _task_outcomes(session: Session, items: list[Item]) -> dict[str, str | None]:
    keys = [item.data["notice"]["task_id"] for item in items if "notice" in item.data]
    return dict(session.dispatches.filter(id__in=keys).values_list("id", "outcome"))


def _badge(item: Item, task_outcomes: dict[str, str | None]) -> badges.Badge | None:
    if item.type == "error" and item.data["code"] == "network_error":
        return badges.NETWORK_ERROR
    return badges.unless_completed(_outcome(item, task_outcomes))


def _outcome(item: Item, task_outcomes: dict[str, str | None]) -> str | None:
    if item.type == "error":
        return OUTCOME_OF_ERROR.get(item.data["code"], Outcome.FAILED)
    notice = item.data.get("notice")
    if notice is None or notice["status"] == "asking":
        return None
    # A fork has its source's notices, and not the tasks.
    return task_outcomes.get(notice["task_id"], notice["status"])


def _file_ids(item: Item) -> list[str]:
    if item.type == "resource_event":
        return [item.data["resource_id"]]
    return content.file_ids(item.data) if item.type == "message" else []


def _error(data: Json) -> tuple[str, str]:
    """A pause is only marked, because its card explains it for as long as it lasts."""
    if "cap" in data:
        return "mark", "Paused: a spending cap was reached"
    if data["message"].startswith(BUDGET_MESSAGE):
        return "mark", "Paused: the budget was spent"
    if data["code"] == POLICY_DENIED:  # The denial itself is the entry before.
        return "mark", "Ended with no answer"
    return "error", data["message"]


def _kind_and_text(item: Item) -> tuple[str, str]:
    """An item's kind of entry, and its text."""
    data = item.data
    match item.type:
        case "message" if item.outcome == Outcome.DENIED:
            return "denial", wire.message_text(data).removeprefix("[").removesuffix("]")
        case "message":
            return _message(data)
        case "reasoning":
            parts = data.get("summary") or data.get("content") or ()
            return "reasoning", "\n\n".join(str(part.get("text", "")) for part in parts)
        case "slash_command":
            return "user", f"/{data['name']} {data.get('arguments', '')}".strip()
        case "compaction":
            return "compaction", data["summary"]
        case "error":
            return _error(data)
        case "function_call" | "resource_event":
            return item.type, ""
    return "details", to_json(data)


def _message(data: Json) -> tuple[str, str]:
    if (result := notice_result(data)) is not None:
        return "result", result
    if data.get("interrupted") and data["role"] == "user":
        return "mark", "Interrupted"
    return ("hidden", "") if data.get("is_meta") else (data["role"], wire.message_text(data))


def _calls(session: Session, items: list[Item]) -> dict[int, CallDisplay]:
    if not items:
        return {}
    # Read after the calls and before the outputs, so that no call is taken for abandoned.
    active = Session.objects.filter(id=session.id).values_list("active_turn_id", flat=True).first()
    outputs, children = _outputs(session, items), _children(session, items)
    waits = _waiting_labels(active) if active else {}
    return {
        item.seq: CallDisplay(
            item.data["name"],
            item.data["arguments"],
            outputs.get(item.seq),
            progress=waits.get(item.data["call_id"], "Running")
            if item.seq not in outputs and item.response_id == active
            else "",
            children=children[item.response_id, item.data["call_id"]],
        )
        for item in items
    }


def _waiting_labels(turn_id: str) -> dict[str, str]:
    """What each waiting call of a turn waits for."""
    waiting = Call.objects.filter(turn=turn_id, state=Call.State.WAITING)
    asking = elicitations.pending().filter(turn=turn_id).values_list("call__call_id", flat=True)
    return {
        call_id: "Waiting for the client" if for_client else "Waiting"
        for call_id, for_client in waiting.values_list("call_id", "for_client")
    } | dict.fromkeys(asking, "Needs you")


def _outputs(session: Session, calls: list[Item]) -> dict[int, Item]:
    """Each call's output: the first later one with its call id, because models reuse ids."""
    waiting: dict[str, deque[int]] = defaultdict(deque)
    for call in calls:
        waiting[call.data["call_id"]].append(call.seq)
    found: dict[int, Item] = {}
    later = session.items.filter(type="function_call_output", seq__gt=calls[0].seq)
    while len(found) < len(calls) and (
        batch := list(later.order_by("seq")[: len(calls) + PAGE_SIZE])
    ):
        for output in batch:
            if (queue := waiting[output.data["call_id"]]) and queue[0] < output.seq:
                found[queue.popleft()] = output
        later = session.items.filter(type="function_call_output", seq__gt=batch[-1].seq)
    return found


def _children(session: Session, calls: list[Item]) -> dict[tuple[str, str], list[tuple[str, str]]]:
    sent = Dispatch.objects.filter(
        parent=session,
        turn=None,
        retry_of=None,
        call__turn__in={call.response_id for call in calls},
    )
    children = defaultdict(list)
    rows = sent.order_by("id").values_list("call__turn", "call__call_id", "child_id", "agent_name")
    for turn_id, call_id, child_id, agent_name in rows:
        children[turn_id, call_id].append((child_id, agent_name))
    return children

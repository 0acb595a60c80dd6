"""A session's items as the entries that a page shows."""

from collections import defaultdict, deque
from dataclasses import dataclass, field

from django.db.models import Q, QuerySet

from files.models import File
from omnigent.core.text import Json, to_json
from sessions_app import content, wire
from sessions_app.lifecycle import elicitations
from sessions_app.lifecycle.reports import notice_result
from sessions_app.models import Call, Dispatch, Item, Session
from sessions_app.web.calls import ShownCall

PAGE = 60
PAUSED = "The budget is spent"


@dataclass
class Entry:
    item: Item
    kind: str
    text: str = ""
    call: ShownCall | None = None
    files: list[File] = field(default_factory=list)


def shown_items(session: Session) -> QuerySet[Item]:
    """An output is shown with its call; of the marks, only those of files that an agent made."""
    made = session.files.filter(produced=True).values_list("id", flat=True)
    marks = Q(data__event_type="session.resource.created", data__resource_id__in=list(made))
    items = session.items.exclude(type="function_call_output").defer("private")
    return items.filter(~Q(type="resource_event") | marks).order_by("seq")


def latest(session: Session, before: int | None = None) -> tuple[list[Entry], int | None]:
    """A page of entries, and the `before` of the page that precedes it, if there is one."""
    items = shown_items(session).filter(seq__lt=before) if before else shown_items(session)
    found = list(items.reverse()[: PAGE + 1])
    page = found[:PAGE][::-1]
    return entries(session, page), page[0].seq if len(found) > PAGE else None


def entries(session: Session, items: list[Item]) -> list[Entry]:
    """`items` are a run of `shown_items`."""
    calls = _calls(session, [item for item in items if item.type == "function_call"])
    named = {item.seq: _file_ids(item) for item in items}
    files = session.files.in_bulk([key for keys in named.values() for key in keys])
    return [
        Entry(
            item,
            *_reading(item),
            call=calls.get(item.seq),
            files=[files[key] for key in named[item.seq] if key in files],
        )
        for item in items
    ]


def _file_ids(item: Item) -> list[str]:
    if item.type == "resource_event":
        return [item.data["resource_id"]]
    return content.file_ids(item.data) if item.type == "message" else []


def _reading(item: Item) -> tuple[str, str]:
    """An item's kind of entry, and its text."""
    data = item.data
    match item.type:
        case "message":
            return _message(data)
        case "reasoning":
            parts = data.get("summary") or data.get("content") or ()
            return "reasoning", "\n\n".join(str(part.get("text", "")) for part in parts)
        case "slash_command":
            return "user", f"/{data['name']} {data.get('arguments', '')}".strip()
        case "compaction":
            return "compaction", data["summary"]
        case "error" if data["message"].startswith(PAUSED):
            return "mark", "Paused: the budget was spent"
        case "error":
            return "error", data["message"]
        case "function_call" | "resource_event":
            return item.type, ""
    return "details", to_json(data)


def _message(data: Json) -> tuple[str, str]:
    if (result := notice_result(data)) is not None:
        return "result", result
    if data.get("interrupted") and data["role"] == "user":
        return "mark", "Interrupted"
    return ("hidden", "") if data.get("is_meta") else (data["role"], wire.message_text(data))


def _calls(session: Session, items: list[Item]) -> dict[int, ShownCall]:
    if not items:
        return {}
    # Read after the calls and before the outputs, so that no call is taken for abandoned.
    active = Session.objects.filter(id=session.id).values_list("active_turn_id", flat=True).first()
    outputs, children = _outputs(session, items), _children(session, items)
    waits = _waits(active) if active else {}
    return {
        item.seq: ShownCall(
            item.data["name"],
            item.data["arguments"],
            outputs.get(item.seq),
            standing=waits.get(item.data["call_id"], "Running")
            if item.seq not in outputs and item.response_id == active
            else "",
            children=children[item.response_id, item.data["call_id"]],
        )
        for item in items
    }


def _waits(turn_id: str) -> dict[str, str]:
    """What each waiting call of a turn waits for."""
    waiting = Call.objects.filter(turn=turn_id, state=Call.State.WAITING)
    asking = elicitations.pending().filter(turn=turn_id).values_list("call__call_id", flat=True)
    return {
        call_id: "Waiting for the client" if for_client else "Waiting"
        for call_id, for_client in waiting.values_list("call_id", "for_client")
    } | dict.fromkeys(asking, "Needs you")


def _outputs(session: Session, calls: list[Item]) -> dict[int, Item]:
    """Each call's output: the first after it with its id, which models reuse."""
    waiting: dict[str, deque[int]] = defaultdict(deque)
    for call in calls:
        waiting[call.data["call_id"]].append(call.seq)
    found: dict[int, Item] = {}
    later = session.items.filter(type="function_call_output", seq__gt=calls[0].seq)
    while len(found) < len(calls) and (batch := list(later.order_by("seq")[: len(calls) + PAGE])):
        for output in batch:
            if (queue := waiting[output.data["call_id"]]) and queue[0] < output.seq:
                found[queue.popleft()] = output
        later = session.items.filter(type="function_call_output", seq__gt=batch[-1].seq)
    return found


def _children(session: Session, calls: list[Item]) -> dict[tuple[str, str], list[tuple[str, str]]]:
    sent = Dispatch.objects.filter(
        parent=session, turn=None, call__turn__in={call.response_id for call in calls}
    )
    children = defaultdict(list)
    rows = sent.order_by("id").values_list("call__turn", "call__call_id", "child_id", "agent_name")
    for turn_id, call_id, child_id, agent_name in rows:
        children[turn_id, call_id].append((child_id, agent_name))
    return children

"""Stores history that happened in another program, without events or turns."""

from dataclasses import fields, replace
from datetime import datetime, timedelta

from sessions_app import wire
from sessions_app.agents.spec import Executor
from sessions_app.lifecycle import answers, outputs, sessions, transcript
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Item, Session, Usage
from sessions_app.models.usage import TokenUsage
from sessions_app.providers import prices

HOOK_RESPONSE_ID = "hook"  # Marks the items that hooks reported.
HOOK_DELAY = timedelta(seconds=5)  # A hook reports a row a little after it was written.
TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")


def add_items(tree: Tree, session: Session, items: list[Item]) -> int:
    """Stores the unsaved items whose ids are new, and returns how many there were."""
    known = Item.objects.only("id").in_bulk([item.id for item in items], field_name="id")
    items = [item for item in items if item.id not in known]
    results = [(item, item.data) for item in items if item.type == "function_call_output"]
    full_outputs = [(item, outputs.bounded(data["output"])) for item, data in results]
    for item, output in full_outputs:
        item.data = outputs.item_data(item.data["call_id"], output)
    for item in items:
        item.session, item.round = session, session.round
    tree.index_items(Item.objects.bulk_create(items, batch_size=1000))
    outputs.store_full_text(full_outputs)

    chat = [item.data for item in items if item.type == "message" and not item.data.get("is_meta")]
    updated_at = session.updated_at
    if asked := next((data for data in chat if data["role"] == "user"), None):
        sessions.set_default_title(tree, session, asked)
    if chat:
        preview = wire.message_text(chat[-1])[: transcript.PREVIEW_LENGTH]
        tree.change(session, preview=preview, updated_at=updated_at)
    return len(items)


def add_usage(tree: Tree, session: Session, calls: dict[str, Usage]) -> None:
    """Stores unsaved model calls, once for each `source_key`.

    A call that was imported while its answer was still being written is updated.
    """
    known = {row.source_key: row for row in Usage.objects.filter(source_key__in=calls)}
    dates, new = [(member, member.updated_at) for member in tree.lineage(session)], []
    for key, call in calls.items():
        before = known.get(key)
        if before and (
            before.session_id != session.id or before.output_tokens >= call.output_tokens
        ):
            continue
        used = TokenUsage(**{each.name: getattr(call, each.name) for each in fields(TokenUsage)})
        spend = prices.priced(Executor(harness=session.outside), used)
        call.root, call.session, call.agent_name = tree.root, session, session.agent_name
        call.user_id, call.purpose = session.owner_id, Usage.Purpose.IMPORT
        call.cost_usd = spend.cost_usd
        new.append(call)
        if before:
            spend = _subtract(spend, before)
            before.delete()
        for member, _ in dates:
            answers.add_usage(tree, member, spend)
    Usage.objects.bulk_create(new)
    for member, updated_at in dates:
        tree.change(member, updated_at=updated_at)


def _subtract(spend: TokenUsage, counted: Usage) -> TokenUsage:
    tokens = {name: getattr(spend, name) - getattr(counted, name) for name in TOKENS}
    cost = spend.cost_usd and spend.cost_usd - (counted.cost_usd or 0)
    return replace(spend, cost_usd=cost, **tokens)


def set_dates(tree: Tree, session: Session, first: datetime, last: datetime) -> None:
    """Sets a session's dates from its transcript, which replaces the items that hooks reported."""
    session.items.filter(response_id=HOOK_RESPONSE_ID, created_at__lte=last + HOOK_DELAY).delete()
    tree.change(session, created_at=min(session.created_at, first), updated_at=last)


def clear(tree: Tree) -> None:
    """Deletes a tree's history, so that a forced import can replace it."""
    for child in tree.root.children.all():
        sessions.delete(tree, tree.adopt(child))
    tree.root.items.all().delete()
    tree.root.tree_model_calls.filter(purpose=Usage.Purpose.IMPORT).delete()
    tree.root.tree_model_calls.update(root=None, session=None)
    tree.change(tree.root, usage={}, title=None, preview=None)

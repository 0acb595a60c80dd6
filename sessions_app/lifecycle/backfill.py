"""Storing a history that took place elsewhere. It is streamed to nobody and starts no turn."""

from dataclasses import fields, replace
from datetime import datetime, timedelta

from sessions_app import prices, wire
from sessions_app.agents.spec import Executor
from sessions_app.lifecycle import answers, messages, outputs, sessions, transcript
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Item, Session, Usage
from sessions_app.spend import Spend

REPORTED = "hook"  # The `response_id` of the items that hooks reported.
HOOK_DELAY = timedelta(seconds=5)  # A hook reports a row a little after it was written.
TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")


def add_items(tree: Tree, session: Session, items: list[Item]) -> int:
    """Store those of these unsaved items whose ids are new, and give their number."""
    known = Item.objects.only("id").in_bulk([item.id for item in items], field_name="id")
    items = [item for item in items if item.id not in known]
    results = [(item, item.data) for item in items if item.type == "function_call_output"]
    wholes = [(item, outputs.bounded(data["output"])) for item, data in results]
    for item, whole in wholes:
        item.data = outputs.item_data(item.data["call_id"], whole)
    for item in items:
        item.session, item.round = session, session.round
    Item.objects.bulk_create(items, batch_size=1000)
    outputs.keep_whole(wholes)

    said = [item.data for item in items if item.type == "message" and not item.data.get("is_meta")]
    dated = session.updated_at
    if asked := next((data for data in said if data["role"] == "user"), None):
        messages.entitle(tree, session, asked)
    if said:
        preview = wire.message_text(said[-1])[: transcript.PREVIEW_LENGTH]
        tree.change(session, preview=preview, updated_at=dated)
    return len(items)


def add_usage(tree: Tree, session: Session, calls: dict[str, Usage]) -> None:
    """Count unsaved model calls, each once by its `source_key`.

    One that was counted while its answer was still being written is brought up to date.
    """
    known = {row.source_key: row for row in Usage.objects.filter(source_key__in=calls)}
    dated, new = [(member, member.updated_at) for member in tree.lineage(session)], []
    for key, call in calls.items():
        before = known.get(key)
        if before and (
            before.session_id != session.id or before.output_tokens >= call.output_tokens
        ):
            continue
        spend = prices.priced(Executor(harness=session.outside), _spend_of(call))
        call.root, call.session, call.agent_name = tree.root, session, session.agent_name
        call.cost_usd = spend.cost_usd
        new.append(call)
        if before:
            spend = _minus(spend, before)
            before.delete()
        for member, _ in dated:
            answers.add_usage(tree, member, spend)
    Usage.objects.bulk_create(new)
    for member, moment in dated:
        tree.change(member, updated_at=moment)


def _spend_of(call: Usage) -> Spend:
    return Spend(**{each.name: getattr(call, each.name) for each in fields(Spend)})


def _minus(spend: Spend, counted: Usage) -> Spend:
    tokens = {name: getattr(spend, name) - getattr(counted, name) for name in TOKENS}
    cost = spend.cost_usd and spend.cost_usd - (counted.cost_usd or 0)
    return replace(spend, cost_usd=cost, **tokens)


def date(tree: Tree, session: Session, first: datetime, last: datetime) -> None:
    """Give a session its history's times, and drop what hooks had told of that stretch."""
    session.items.filter(response_id=REPORTED, created_at__lte=last + HOOK_DELAY).delete()
    tree.change(session, created_at=min(session.created_at, first), updated_at=last)


def clear(tree: Tree) -> None:
    """Remove a tree's history, so that another can take its place."""
    for child in tree.root.children.all():
        sessions.delete(tree, tree.adopt(child))
    tree.root.items.all().delete()
    tree.root.tree_model_calls.all().delete()
    tree.change(tree.root, usage={}, title=None, preview=None)

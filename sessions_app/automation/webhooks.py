"""Webhooks, and the deliveries that are stored in the transaction that causes each event."""

import html
from contextlib import suppress
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.utils import timezone

from omnigent.core.db import write_tx
from omnigent.core.errors import Conflict, Forbidden, Invalid, NotFound
from omnigent.core.prepared import prepared
from omnigent.core.text import Json, cut, to_json
from sessions_app import wire
from sessions_app.accounts import access
from sessions_app.automation import records, signatures
from sessions_app.lifecycle import inputs
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Delivery, Dispatch, Elicitation, Outcome, Schedule, Webhook
from sessions_app.runs import results

Event = Webhook.Event

MAX_OUTPUT = 100_000
MAX_SLACK_TEXT = 3000
ONLY_ADMINS = "Only an admin's webhook may send to a private address."

_BY_OUTCOME: dict[str | None, str] = {
    Outcome.COMPLETED: Event.COMPLETED,
    Outcome.CANCELLED: Event.CANCELLED,
}
_HEADLINES: dict[str, str] = {
    Event.COMPLETED: "has completed",
    Event.FAILED: "has failed",
    Event.NEEDS_INPUT: "needs you",
    Event.OVER_BUDGET: "is over its budget",
    Event.CANCELLED: "was cancelled",
}


def create(owner: User, fields: Json, server_url: str) -> Webhook:
    host = _check_url(owner, fields["url"])
    defaults = {"name": host[:200], "format": "slack" if host == "hooks.slack.com" else "json"}
    webhook = Webhook(owner=owner, server_url=server_url)
    _apply(webhook, defaults | fields)
    return records.add(webhook)


def update(webhook: Webhook, fields: Json) -> Webhook:
    if "url" in fields:
        _check_url(webhook.owner, fields["url"])
    with records.locked(webhook) as current:
        _apply(current, fields)
        current.save()
    return current


def _apply(webhook: Webhook, fields: Json) -> None:
    if "url" in fields:
        webhook.set_destination(fields["url"], webhook.secret or signatures.new_secret())
    records.assign(webhook, {name: value for name, value in fields.items() if name != "url"})


def _check_url(owner: User, url: str) -> str:
    """Returns its host. A name is resolved and checked when a delivery connects to it."""
    import httpx2

    from omnigent.core import addresses

    try:
        parsed = httpx2.URL(url)
        host, _ = parsed.host, urlsplit(url).port
    except (httpx2.InvalidURL, ValueError) as error:
        raise Invalid(f"url: {error}") from None
    if parsed.scheme not in ("http", "https") or not host or len(url.split()) > 1:
        raise Invalid("url must look like https://example.com/hook.")
    is_private = host == "localhost"
    with suppress(ValueError):
        is_private = not addresses.is_public(host)
    if is_private and not owner.is_superuser:
        raise Forbidden(f"url: {host} is a private address. {ONLY_ADMINS}")
    return host


def replace_secret(webhook: Webhook) -> Webhook:
    with records.locked(webhook) as current:
        current.set_destination(current.url, signatures.new_secret())
        current.save()
    return current


def send_test(webhook: Webhook) -> Delivery:
    _require_active(webhook)
    data = {"webhook_id": webhook.id, "url": "/automations"}
    with write_tx():
        return _store(webhook, "webhook.test", data, (webhook.name, "works", "This is a test."))


def send_again(webhook: Webhook, delivery_id: str) -> Delivery:
    """Send it now, with the same id and all its retries, unless it is being sent already."""
    _require_active(webhook)
    found = webhook.deliveries.filter(id=delivery_id)
    with write_tx():
        idle = found.exclude(status=Delivery.Status.SENDING)
        idle.update(status=Delivery.Status.PENDING, due_at=timezone.now(), failures=0)
        if (delivery := found.first()) is None:
            raise NotFound(f"Delivery {delivery_id} not found.")
    return delivery


def _require_active(webhook: Webhook) -> None:
    if webhook.is_paused:
        raise Conflict("The webhook is paused. Resume it first.")


def run_ended(tree: Tree, run: Dispatch) -> None:
    _report(tree, run, _BY_OUTCOME.get(run.outcome, Event.FAILED))


def tree_paused(tree: Tree) -> None:
    if run := inputs.task_of(tree.root):
        _report(tree, run, Event.OVER_BUDGET)


def person_asked(tree: Tree, asked: Elicitation) -> None:
    if asked.kind != Elicitation.Kind.DECISION and (run := inputs.task_of(tree.root)):
        _report(tree, run, Event.NEEDS_INPUT, wire.elicitation_request(asked, tree.root.id))


def schedule_paused(schedule: Schedule) -> None:
    data = {
        "scheduled_task_id": schedule.id,
        "name": schedule.name,
        "reason": schedule.paused_reason,
        "url": f"/automations/schedules/{schedule.id}",
    }
    summary = (schedule.name, "was paused", str(schedule.paused_reason))
    for webhook in _subscribed(schedule.owner_id, Event.SCHEDULE_PAUSED):
        _store(webhook, Event.SCHEDULE_PAUSED, data, summary)


@prepared
def _active(owner_id: int) -> QuerySet[Webhook]:
    return Webhook.objects.filter(owner_id=owner_id, state=Webhook.State.ACTIVE)


def _subscribed(owner_id: int, event: str) -> list[Webhook]:
    return [each for each in _active(owner_id) if event in each.events and each.owner.is_active]


def _report(tree: Tree, run: Dispatch, event: str, request: Json | None = None) -> None:
    """A user who has no webhook pays one indexed query for it."""
    root, subscribed = tree.root, _subscribed(run.started_by_id, event) if run.started_by_id else []
    if not subscribed or access.level_of(subscribed[0].owner, root) is access.Level.NONE:
        return
    run.child = root  # With this transaction's changes.
    data: Json = results.run_object(run) | {"title": root.title, "labels": root.labels}
    data["pending_elicitations"] = [request] if request else []
    data["question"] = request["params"]["message"] if request else None
    data["url"] = request["params"]["url"] if request else f"/sessions/{root.id}"
    data["truncated"] = len(data["output_text"] or "") > MAX_OUTPUT
    if data["truncated"]:
        data |= {"output_text": data["output_text"][:MAX_OUTPUT], "output": None}
    detail = data["question"] or data["output_text"] or (data["error"] or {}).get("message", "")
    for webhook in subscribed:
        _store(webhook, event, data, (root.title or run.agent_name, _HEADLINES[event], detail))


def _store(webhook: Webhook, event: str, data: Json, summary: tuple[str, str, str]) -> Delivery:
    """`summary` is for a chat message: the subject, what has happened to it, and the detail."""
    link, now = (settings.PUBLIC_URL or webhook.server_url) + data["url"], timezone.now()
    body: Json = {"type": event, "timestamp": now.isoformat(), "data": data | {"url": link}}
    if webhook.format == Webhook.Format.SLACK:
        # Escaped, so that a model's text cannot mention a channel or disguise a link.
        subject, what, detail = (html.escape(cut(s, MAX_SLACK_TEXT), quote=False) for s in summary)
        text = f"<{link}|{' '.join(subject.split())}> {what}.\n{detail}"
        body = {"text": text.strip(), "unfurl_links": False, "unfurl_media": False}
    return Delivery.objects.create(
        webhook=webhook, event=event, session_id=data.get("session_id"), body=to_json(body)
    )

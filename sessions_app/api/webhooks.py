"""Routes for webhooks and their deliveries."""

from typing import Literal

from pydantic import Field

from omnigent.core.text import Json
from sessions_app import wire
from sessions_app.api.automation_fields import NewWebhook, WebhookChange
from sessions_app.api.links import base_url
from sessions_app.api.paging import PageQuery, each, page
from sessions_app.api.routing import Access, ApiRequest, Router
from sessions_app.api.schedules import Automation
from sessions_app.automation import records, webhooks
from sessions_app.automation.describing import delivery_object, webhook_object
from sessions_app.models import Webhook as Stored
from sessions_app.wire.answers import Deleted, Identified, Page

router = Router("Webhooks")

WEBHOOKS, WEBHOOK = "/v1/webhooks", "/v1/webhooks/<webhook_id>"
DELIVERIES = f"{WEBHOOK}/deliveries"


class Webhook(Automation):
    url: str
    events: list[str]
    format: Literal["json", "slack"]


class WebhookWithSecret(Webhook):
    secret: str


class Delivery(Identified):
    webhook_id: str
    event: str
    body: str
    status: Literal["pending", "sending", "succeeded", "failed"]
    attempts: int
    response_status: int | None = Field(description="Of the latest attempt, as `error` is.")
    error: str | None
    attempted_at: int | None
    next_attempt_at: int | None


def _secret(request: ApiRequest, answer: Json) -> Json:
    webhook = records.find(request.user, Stored, answer["id"])
    return {"secret": webhook.secret, "url": webhook.url}


@router.route(
    "POST", WEBHOOKS, Access.USER, body=NewWebhook, answer=WebhookWithSecret, secrets=_secret
)
def create_webhook(request: ApiRequest) -> Json:
    """Have events of your runs posted to a URL. The secret is not shown again."""
    webhook = webhooks.create(request.user, request.validated_data, base_url(request))
    return webhook_object(webhook) | {"url": None}


@router.route("GET", WEBHOOKS, Access.USER, answer=Page[Webhook])
def list_webhooks(request: ApiRequest) -> Json:
    """List your webhooks."""
    found = records.owned_by(request.user, Stored).select_related("owner")
    return wire.list_object(list(map(webhook_object, found)), has_more=False)


@router.route("GET", WEBHOOK, Access.USER, answer=Webhook)
def get_webhook(request: ApiRequest, webhook_id: str) -> Json:
    """Read one of your webhooks."""
    return webhook_object(records.find(request.user, Stored, webhook_id))


@router.route("PATCH", WEBHOOK, Access.USER, body=WebhookChange, answer=Webhook)
def update_webhook(request: ApiRequest, webhook_id: str) -> Json:
    """Change, pause or resume a webhook."""
    webhook = records.find(request.user, Stored, webhook_id)
    return webhook_object(webhooks.update(webhook, request.validated_data))


@router.route("DELETE", WEBHOOK, Access.USER, answer=Deleted)
def delete_webhook(request: ApiRequest, webhook_id: str) -> Json:
    """Delete a webhook, with its deliveries."""
    records.delete(records.find(request.user, Stored, webhook_id))
    return {"deleted": True, "id": webhook_id}


@router.route("POST", f"{WEBHOOK}/secret", Access.USER, answer=WebhookWithSecret, secrets=_secret)
def replace_webhook_secret(request: ApiRequest, webhook_id: str) -> Json:
    """Give a webhook a new secret, which signs every request from now on."""
    webhook = webhooks.replace_secret(records.find(request.user, Stored, webhook_id))
    return webhook_object(webhook) | {"url": None}


@router.route("POST", f"{WEBHOOK}/test", Access.USER, answer=Delivery, status=202)
def test_webhook(request: ApiRequest, webhook_id: str) -> Json:
    """Send a `webhook.test` event."""
    return delivery_object(webhooks.send_test(records.find(request.user, Stored, webhook_id)))


@router.route("GET", DELIVERIES, Access.USER, query=PageQuery, answer=Page[Delivery])
def list_deliveries(request: ApiRequest, webhook_id: str) -> Json:
    """List a webhook's deliveries."""
    deliveries = records.find(request.user, Stored, webhook_id).deliveries.all()
    return page(request.validated_query, deliveries, each(delivery_object))


@router.route(
    "POST", f"{DELIVERIES}/<delivery_id>/resend", Access.USER, answer=Delivery, status=202
)
def resend_delivery(request: ApiRequest, webhook_id: str, delivery_id: str) -> Json:
    """Send a delivery again, with the same `webhook-id`."""
    webhook = records.find(request.user, Stored, webhook_id)
    return delivery_object(webhooks.send_again(webhook, delivery_id))

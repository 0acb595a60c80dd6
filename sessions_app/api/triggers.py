"""Routes for triggers, and the public address at which each takes signed events."""

from pydantic import Field
from rest_framework.response import Response

from omnigent.core.errors import NotFound, TooLarge
from omnigent.core.text import Json
from sessions_app import wire
from sessions_app.api.automation_fields import NewTrigger, TriggerChange, TriggerTest
from sessions_app.api.links import base_url
from sessions_app.api.routing import Access, ApiRequest, Router
from sessions_app.api.schedules import Firing, FiringQuery, RunTemplate, firing_page
from sessions_app.automation import describing, records, triggers
from sessions_app.models import Trigger as Stored
from sessions_app.wire.answers import Answer, Deleted, Page

router = Router("Triggers")

TRIGGERS, TRIGGER = "/v1/triggers", "/v1/triggers/<trigger_id>"


class Trigger(RunTemplate):
    url: str = Field(description="Where signed events are posted.")
    filter: str | None
    session_key: str | None
    max_runs_per_hour: int


class TriggerWithSecret(Trigger):
    secret: str


class TriggerFiring(Firing):
    trigger_id: str
    delivery_id: str | None


class TriggerFirings(Answer):
    runs: list[TriggerFiring]
    next_cursor: str | None


class TriggerReceipt(Answer):
    started: bool
    reason: str | None = Field(description="Why not: duplicate, filtered, filter_error or ping.")
    run_id: str | None
    session_id: str | None


def _describe(request: ApiRequest, trigger: Stored) -> Json:
    return describing.trigger_object(trigger, base_url(request))


def _secret(request: ApiRequest, answer: Json) -> Json:
    return {"secret": records.find(request.user, Stored, answer["id"]).decrypt()}


@router.route(
    "POST", TRIGGERS, Access.USER, body=NewTrigger, answer=TriggerWithSecret, secrets=_secret
)
def create_trigger(request: ApiRequest) -> Json:
    """Create an address at which signed events start runs. The secret is not shown again."""
    return _describe(request, triggers.create(request.user, request.validated_data))


@router.route("GET", TRIGGERS, Access.USER, answer=Page[Trigger])
def list_triggers(request: ApiRequest) -> Json:
    """List your triggers."""
    found = records.owned_by(request.user, Stored).select_related("owner")
    return wire.list_object([_describe(request, each) for each in found], has_more=False)


@router.route("GET", TRIGGER, Access.USER, answer=Trigger)
def get_trigger(request: ApiRequest, trigger_id: str) -> Json:
    """Read one of your triggers."""
    return _describe(request, records.find(request.user, Stored, trigger_id))


@router.route("PATCH", TRIGGER, Access.USER, body=TriggerChange, answer=Trigger)
def update_trigger(request: ApiRequest, trigger_id: str) -> Json:
    """Change, pause or resume a trigger."""
    trigger = records.find(request.user, Stored, trigger_id)
    return _describe(request, triggers.update(trigger, request.validated_data))


@router.route("DELETE", TRIGGER, Access.USER, answer=Deleted)
def delete_trigger(request: ApiRequest, trigger_id: str) -> Json:
    """Delete a trigger. Its sessions stay."""
    records.delete(records.find(request.user, Stored, trigger_id))
    return {"deleted": True, "id": trigger_id}


@router.route("POST", f"{TRIGGER}/secret", Access.USER, answer=TriggerWithSecret, secrets=_secret)
def replace_trigger_secret(request: ApiRequest, trigger_id: str) -> Json:
    """Give a trigger a new secret. The old one stops working at once."""
    trigger = records.find(request.user, Stored, trigger_id)
    return _describe(request, triggers.replace_secret(trigger))


@router.route("GET", f"{TRIGGER}/runs", Access.USER, query=FiringQuery, answer=TriggerFirings)
def list_trigger_runs(request: ApiRequest, trigger_id: str) -> Json:
    """List what came of each event, newest first."""
    return firing_page(request, records.find(request.user, Stored, trigger_id))


_ANSWERS: Json = {"answer": TriggerReceipt, "status": 202, "other_answers": {200: TriggerReceipt}}


@router.route("POST", f"{TRIGGER}/test", Access.USER, body=TriggerTest, **_ANSWERS)
def test_trigger(request: ApiRequest, trigger_id: str) -> Response:
    """Send a trigger an unsigned event, even if it is paused."""
    trigger = records.find(request.user, Stored, trigger_id)
    event = triggers.Event(**request.validated_data)
    return _answer(triggers.receive(trigger, event, manual=True))


@router.route("POST", f"{TRIGGER}/events", Access.PUBLIC, body=Json, **_ANSWERS)
def receive_event(request: ApiRequest, trigger_id: str) -> Response:
    """Start a run with this payload. Sign it as GitHub or Standard Webhooks does."""
    if (trigger := Stored.objects.filter(id=trigger_id).first()) is None:
        raise NotFound(f"Trigger {trigger_id} not found.")
    if int(request.META.get("CONTENT_LENGTH") or 0) > triggers.MAX_PAYLOAD_BYTES:
        raise TooLarge(f"A payload may have at most {triggers.MAX_PAYLOAD_BYTES >> 20} MiB.")
    event = triggers.read_event(trigger, request.headers, request.body)
    return _answer(triggers.receive(trigger, event))


def _answer(received: triggers.Received) -> Response:
    firing = received.firing
    reason = "duplicate" if received.is_repeat else firing.error_code
    run = {"run_id": firing.run_id, "session_id": firing.session_id}
    return Response({"started": not reason, "reason": reason, **run}, 200 if reason else 202)

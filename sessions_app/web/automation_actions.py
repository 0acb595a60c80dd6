"""Creating, editing, testing, pausing and deleting schedules, triggers and webhooks."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from omnigent.core.errors import Invalid
from omnigent.core.text import Json
from sessions_app.api import automation_fields as fields
from sessions_app.api.links import base_url
from sessions_app.automation import describing, records, recurrence, schedules, triggers, webhooks
from sessions_app.models import Schedule, Trigger, Webhook
from sessions_app.web import actions, automation_forms, local_time
from sessions_app.web.automations import model_for
from sessions_app.web.base import PageRequest, page

_FORMS: dict[Any, Any] = {
    Schedule: automation_forms.ScheduleForm,
    Trigger: automation_forms.TriggerForm,
    Webhook: automation_forms.WebhookForm,
}
_SERIALIZERS: dict[Any, Any] = {
    Schedule: fields.NewSchedule,
    Trigger: fields.NewTrigger,
    Webhook: fields.NewWebhook,
}
_MODULES: dict[Any, Any] = {Schedule: schedules, Trigger: triggers, Webhook: webhooks}


def _find(request: PageRequest, kinds: str, row_id: str) -> Any:
    return records.find(request.user, model_for(kinds), row_id)


@page
@require_http_methods(["GET", "HEAD", "POST"])
def new(request: PageRequest, kinds: str) -> HttpResponse:
    model, zone = model_for(kinds), request.COOKIES.get(local_time.COOKIE, "")
    zone = recurrence.zone_names().get(zone.lower(), "UTC")
    form = _FORMS[model](request.user, data=request.POST or None, timezone=zone)
    if not form.is_valid():
        return render(request, "automations/form.html", {"form": form, "kind": model().kind})
    given = fields.read_or_refuse(_SERIALIZERS[model], form.api_fields())
    if model is Schedule:
        schedules.create(request.user, given)
        return redirect("/automations")
    if model is Trigger:
        return _secret_page(request, triggers.create(request.user, given))
    return _secret_page(request, webhooks.create(request.user, given, base_url(request)))


@page
@require_http_methods(["GET", "HEAD", "POST"])
def edit(request: PageRequest, kinds: str, row_id: str) -> HttpResponse:
    row = _find(request, kinds, row_id)
    form = _FORMS[type(row)](request.user, row, request.POST or None)
    if not form.is_valid():
        return render(
            request, "automations/form.html", {"form": form, "kind": row.kind, "row": row}
        )
    given = fields.read_or_refuse(_SERIALIZERS[type(row)], form.api_fields())
    with records.locked(row) as current:
        message = "It was changed elsewhere meanwhile. Save again to replace those changes."
        actions.require_unchanged(request, current.updated_at, message=message)
        _MODULES[type(row)].update(current, given)
    return redirect(f"/automations/{kinds}/{row.id}")


@page
@require_safe
def preview(request: PageRequest) -> HttpResponse:
    form, context = automation_forms.TimingForm(request.user, data=request.GET), Json()
    try:
        if form.is_valid():
            timing = fields.read_or_refuse(fields.Timing, form.api_fields())
            context = {"times": recurrence.preview_of(timing), "zone": timing["timezone"]}
    except Invalid as refusal:
        context = {"problem": refusal.message}
    return render(request, "automations/times.html", context)


@page
@require_POST
def replace_secret(request: PageRequest, kinds: str, row_id: str) -> HttpResponse:
    if isinstance(row := _find(request, kinds, row_id), Schedule):
        raise Invalid("A schedule has no secret.")
    return _secret_page(request, _MODULES[type(row)].replace_secret(row))


def _secret_page(request: PageRequest, row: Trigger | Webhook) -> HttpResponse:
    if isinstance(row, Webhook):
        shown = {"secret": row.secret}
    else:
        address = describing.trigger_url(row, base_url(request))
        shown = {"secret": row.decrypt(), "address": address}
    return render(request, "automations/secret.html", {"row": row, **shown})


@page
@require_POST
def set_state(request: PageRequest, kinds: str, row_id: str) -> HttpResponse:
    row = _find(request, kinds, row_id)
    given = fields.read_or_refuse(fields.WebhookChange, {"state": request.POST.get("state")})
    _MODULES[type(row)].update(row, given)
    return actions.done()


@page
@require_POST
def test(request: PageRequest, kinds: str, row_id: str) -> HttpResponse:
    row = _find(request, kinds, row_id)
    if isinstance(row, Webhook):
        webhooks.send_test(row)
        return actions.done("A test event is on its way.")
    if isinstance(row, Schedule):
        schedules.run_now(row)
        return actions.done("A run has started.")
    lines = (line.partition(":") for line in request.POST.get("headers", "").splitlines())
    headers = {name.strip(): value.strip() for name, _, value in lines}
    event = triggers.Event(triggers.parse_payload(request.POST.get("payload", "")), headers)
    if problem := triggers.receive(row, event, manual=True).firing.error:
        raise Invalid(f"No run has started. {problem}")
    return actions.done("A run has started.")


@page
@require_POST
def delete(request: PageRequest, kinds: str, row_id: str) -> HttpResponse:
    records.delete(_find(request, kinds, row_id))
    return redirect("/automations")


@page
@require_POST
def resend(request: PageRequest, row_id: str, delivery_id: str) -> HttpResponse:
    webhooks.send_again(records.find(request.user, Webhook, row_id), delivery_id)
    return actions.done("It is being sent again.")

"""The serializers for schedules, triggers and webhooks. The pages and the tools use them too."""

from datetime import datetime
from typing import Any, get_args

from rest_framework import serializers

from omnigent.core.errors import Invalid
from omnigent.core.text import Json
from sessions_app.agents.spec import Effort
from sessions_app.api.errors import describe
from sessions_app.api.parsing import StrictSerializer, Text
from sessions_app.api.runs import MAX_TIMEOUT_SECONDS
from sessions_app.models import Schedule, Webhook

MAX_PROMPT = 100_000
MAX_EXPRESSION = 4096  # An RRULE, a cron expression, CEL or a URL.


def read_or_refuse(serializer: type[StrictSerializer], data: Json) -> Json:
    """For a caller other than a route: raises `Invalid`, with the problems as text."""
    if not (shape := serializer(data=data)).is_valid():
        raise Invalid(describe(serializers.ValidationError(shape.errors)))
    return shape.validated_data


class Filled(Text):
    """Text with more than white space."""

    def to_internal_value(self, data: Any) -> str:
        return super().to_internal_value(data).strip() or self.fail("blank")


class Clearable(Text):
    """Null or an empty string clears it."""

    def __init__(self, max_length: int = 200, **options: Any) -> None:
        super().__init__(max_length, required=False, allow_null=True, allow_blank=True, **options)

    def run_validation(self, data: Any = serializers.empty) -> Any:
        return (super().run_validation(data) or "").strip() or None


class LocalTime(serializers.DateTimeField):
    """A time without an offset stays so, to be read in the schedule's zone."""

    def enforce_timezone(self, value: datetime) -> datetime:
        return value


class AutomationFields(StrictSerializer):
    name = Filled()
    state = serializers.ChoiceField(Schedule.State.values, required=False)


class Change(StrictSerializer):
    """Makes every field optional."""

    def get_fields(self) -> dict[str, Any]:
        fields = super().get_fields()
        for field in fields.values():
            field.required = False
        return fields


class RunTemplateFields(AutomationFields):
    agent_id = Text(help_text="An agent's id or name.")
    prompt = Filled(MAX_PROMPT)
    model_override = Clearable()
    reasoning_effort = serializers.ChoiceField(get_args(Effort), required=False, allow_null=True)
    workspace = Clearable(4096)
    max_cost_usd = serializers.FloatField(
        min_value=1e-9, max_value=1e9, required=False, allow_null=True
    )
    timeout = serializers.FloatField(
        min_value=0.001, max_value=MAX_TIMEOUT_SECONDS, required=False, allow_null=True
    )


class Timing(StrictSerializer):
    rrule = Clearable(MAX_EXPRESSION)
    cron = Clearable(MAX_EXPRESSION)
    run_at = LocalTime(required=False, allow_null=True)
    timezone = Text(required=False)


class NewSchedule(RunTemplateFields, Timing):
    catch_up = serializers.ChoiceField(Schedule.CatchUp.values, required=False)
    allow_overlap = serializers.BooleanField(required=False)
    host_id = Clearable(help_text="Has no effect: any runner takes the work.")
    execution_target = serializers.ChoiceField(
        ["connected_host", "managed_sandbox"], required=False, help_text="Has no effect."
    )
    permission_mode = Clearable(help_text="Only `default`. The agent's file sets its permissions.")

    def validate(self, attrs: Json) -> Json:
        if attrs.pop("permission_mode", None) not in (None, "default"):
            raise Invalid("permission_mode: set permissions in the agent's file, or by a policy.")
        return {k: v for k, v in attrs.items() if k not in ("host_id", "execution_target")}


class ScheduleChange(Change, NewSchedule):
    pass


class NewTrigger(RunTemplateFields):
    filter = Clearable(MAX_EXPRESSION, help_text="CEL over `payload` and `headers`.")
    session_key = Clearable(MAX_EXPRESSION, help_text="CEL. Equal values share a session.")
    max_runs_per_hour = serializers.IntegerField(min_value=1, max_value=100_000, required=False)


class TriggerChange(Change, NewTrigger):
    pass


class TriggerTest(StrictSerializer):
    payload = serializers.JSONField(default=dict)
    headers = serializers.DictField(child=Text(4096, allow_blank=True), default=dict)


class NewWebhook(AutomationFields):
    name = Filled(required=False)
    url = Filled(MAX_EXPRESSION)
    events = serializers.ListField(
        child=serializers.ChoiceField(Webhook.Event.values), min_length=1, max_length=100
    )
    format = serializers.ChoiceField(Webhook.Format.values, required=False)

    def validate_events(self, events: list[str]) -> list[str]:
        return list(dict.fromkeys(events))


class WebhookChange(Change, NewWebhook):
    pass

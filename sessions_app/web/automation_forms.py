"""The forms for schedules, triggers and webhooks. Each gives the fields that the API takes."""

import re
from typing import Any
from zoneinfo import ZoneInfo

from django import forms
from django.contrib.auth.models import User
from django.utils.dates import WEEKDAYS

from omnigent.core.errors import Invalid
from omnigent.core.text import Json
from sessions_app.api.automation_fields import MAX_EXPRESSION, MAX_PROMPT
from sessions_app.automation import recurrence
from sessions_app.models import Schedule, Webhook
from sessions_app.runs import starting

# The choices of "Repeat" that stand for a cron expression.
_PRESETS = {
    "hourly": ("Every hour", "0 * * * *"),
    "daily": ("Every day", "{minute} {hour} * * *"),
    "weekdays": ("Monday to Friday", "{minute} {hour} * * MON-FRI"),
    "weekly": ("Every week", "{minute} {hour} * * {weekday}"),
    "monthly": ("Every month", "{minute} {hour} {day} * *"),
}
_WEEKDAYS = {str(name)[:3].upper(): name for name in WEEKDAYS.values()}
_DAYS = {**{str(day): str(day) for day in range(1, 29)}, "L": "The last day"}
_PATTERNS = {
    "minute": r"(?P<minute>\d+)",
    "hour": r"(?P<hour>\d+)",
    "weekday": f"(?P<weekday>{'|'.join(_WEEKDAYS)})",
    "day": f"(?P<day>{'|'.join(_DAYS)})",
}


def _code(label: str, help_text: str, placeholder: str) -> forms.CharField:
    widget = forms.TextInput({"class": "mono", "placeholder": placeholder, "autocomplete": "off"})
    return forms.CharField(
        label=label, help_text=help_text, max_length=MAX_EXPRESSION, required=False, widget=widget
    )


class AutomationForm(forms.Form):
    """`row` is the automation that is edited, if any."""

    def __init__(self, user: User, row: Any = None, data: Any = None, **defaults: str) -> None:
        super().__init__(data, initial=self.values_of(row) if row else defaults)

    def values_of(self, row: Any) -> Json:
        return {name: getattr(row, name) for name in self.base_fields if hasattr(row, name)}

    def api_fields(self) -> Json:
        return self.cleaned_data


class RunTemplateForm(AutomationForm):
    name = forms.CharField(max_length=200)
    agent_id = forms.ChoiceField(label="Agent")
    prompt = forms.CharField(max_length=MAX_PROMPT, widget=forms.Textarea({"rows": 4}))
    max_cost_usd = forms.FloatField(
        label="Budget in US dollars",
        help_text="A run that has spent it waits until you raise it.",
        min_value=0,
        required=False,
    )
    timeout = forms.FloatField(
        label="Timeout in seconds",
        help_text="It includes waits for you or for budget.",
        min_value=0,
        required=False,
    )

    def __init__(self, user: User, row: Any = None, data: Any = None, **defaults: str) -> None:
        super().__init__(user, row, data, **defaults)
        choices = {agent.id: name for name, agent in sorted(starting.runnable_agents(user).items())}
        if row and row.agent:
            choices.setdefault(row.agent_id, f"{row.agent.name} (an earlier upload)")
        self.fields["agent_id"].choices = {"": "Choose an agent"} | choices  # type: ignore[attr-defined]


class TimingForm(AutomationForm):
    repeat = forms.ChoiceField(
        choices={name: label for name, (label, _) in _PRESETS.items()}
        | {"run_at": "Only once", "cron": "By a cron expression", "rrule": "By an RRULE"},
        initial="daily",
    )
    weekday = forms.ChoiceField(label="On", choices=_WEEKDAYS, required=False)
    day = forms.ChoiceField(label="Day of the month", choices=_DAYS, required=False)
    time = forms.TimeField(
        label="At", initial="09:00", required=False, widget=forms.TimeInput({"type": "time"})
    )
    run_at = forms.CharField(
        label="Date and time", required=False, widget=forms.TextInput({"type": "datetime-local"})
    )
    cron = _code("Cron expression", "Minute, hour, day, month and weekday.", "*/15 9-17 * * *")
    rrule = _code("RRULE", "As in a calendar.", "FREQ=WEEKLY;INTERVAL=2;BYDAY=MO;BYHOUR=9")
    timezone = forms.ChoiceField(
        label="Time zone", choices=lambda: {name: name for name in recurrence.zone_names().values()}
    )

    def values_of(self, row: Any) -> Json:
        values = super().values_of(row)
        values["repeat"] = next(name for name in recurrence.FORMS if values[name])
        if row.run_at:
            local = row.run_at.astimezone(ZoneInfo(row.timezone))
            values["run_at"] = f"{local:%Y-%m-%dT%H:%M:%S}".removesuffix(":00")
        for name, (_, template) in _PRESETS.items():
            if found := re.fullmatch(
                template.replace("*", r"\*").format(**_PATTERNS), row.cron or ""
            ):
                parts = {"hour": "9", "minute": "0"} | found.groupdict()
                values |= parts | {
                    "repeat": name,
                    "time": "{hour:0>2}:{minute:0>2}".format(**parts),
                }
        return values

    def api_fields(self) -> Json:
        given = dict(self.cleaned_data)
        names = ("repeat", "weekday", "day", "time", *recurrence.FORMS)
        timing = {name: given.pop(name) for name in names}
        if (repeat := timing["repeat"]) not in _PRESETS:
            if not timing[repeat]:
                raise Invalid(f"Fill in “{self.fields[repeat].label}”.")
            return given | {repeat: timing[repeat]}
        if (at := timing["time"]) is None and repeat != "hourly":
            raise Invalid("Choose a time of day.")
        clock = {"minute": at.minute, "hour": at.hour} if at else {}
        return given | {"cron": _PRESETS[repeat][1].format(**timing, **clock)}


class ScheduleForm(RunTemplateForm, TimingForm):
    catch_up = forms.ChoiceField(
        label="After the server was down",
        choices={
            Schedule.CatchUp.LATEST: "Run once for all missed times",
            Schedule.CatchUp.SKIP: "Skip the missed times",
            Schedule.CatchUp.ALL: "Run each missed time",
        },
    )
    allow_overlap = forms.BooleanField(
        label="Start even if the previous run has not ended", required=False
    )


class TriggerForm(RunTemplateForm):
    filter = _code(
        "Filter",
        "Optional. A CEL expression over payload and headers: only matching events start a run.",
        "payload.action == 'opened'",
    )
    session_key = _code(
        "Session key",
        "Optional. Events for which this CEL expression has the same value share a session.",
        "payload.issue.number",
    )
    max_runs_per_hour = forms.IntegerField(label="Runs per hour, at most", initial=100, min_value=1)


class WebhookForm(AutomationForm):
    url = forms.CharField(
        label="URL",
        help_text="Your own receiver, or an incoming webhook of Slack.",
        max_length=MAX_EXPRESSION,
        widget=forms.URLInput({"autocomplete": "off"}),
    )
    name = forms.CharField(
        help_text="Optional. By default, the URL's host.", max_length=200, required=False
    )
    format = forms.ChoiceField(
        choices={"": "Choose by the URL", "json": "JSON", "slack": "A Slack message"},
        required=False,
    )
    events = forms.MultipleChoiceField(
        label="Send when",
        choices=Webhook.Event,
        initial=[each for each in Webhook.Event.values if each != Webhook.Event.CANCELLED],
        widget=forms.CheckboxSelectMultiple,
    )

    def api_fields(self) -> Json:
        return {name: value for name, value in self.cleaned_data.items() if value}

"""Schedules and triggers, which start runs, and webhooks, which report on them."""

from django.contrib.auth.models import User
from django.db import models
from django.db.models import Q
from django.utils import timezone

from omnigent.core.ids import new_id
from sessions_app.models.agents import Agent
from sessions_app.models.dispatches import Dispatch
from sessions_app.models.providers import HoldsSecret


class Automation(models.Model):
    """It is private to its owner, and acts as them."""

    class State(models.TextChoices):
        ACTIVE = "active"
        PAUSED = "paused"

    id = models.CharField(primary_key=True, max_length=32, default=new_id, editable=False)
    owner = models.ForeignKey(User, models.CASCADE, related_name="+")
    name = models.CharField(max_length=200)
    state = models.CharField(max_length=6, choices=State, default=State.ACTIVE)
    paused_reason = models.TextField(null=True, blank=True, help_text="If the server paused it.")
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.name

    @property
    def is_paused(self) -> bool:
        return self.state == self.State.PAUSED

    @property
    def kind(self) -> str:
        return str(self._meta.model_name)


class RunTemplate(Automation):
    """An automation that starts runs."""

    agent = models.ForeignKey(Agent, models.SET_NULL, null=True, blank=True, related_name="+")
    prompt = models.TextField()
    model_override = models.TextField(null=True, blank=True)
    reasoning_effort = models.CharField(max_length=16, null=True, blank=True)
    workspace = models.TextField(null=True, blank=True)
    max_cost_usd = models.FloatField(null=True, blank=True)
    timeout = models.FloatField(null=True, blank=True)

    class Meta:
        abstract = True


class Schedule(RunTemplate):
    class CatchUp(models.TextChoices):
        LATEST = "latest"
        SKIP = "skip"
        ALL = "all"

    # Exactly one of these three is set.
    rrule = models.TextField(null=True, blank=True)
    cron = models.TextField(null=True, blank=True)
    run_at = models.DateTimeField(null=True, blank=True)
    starts_at = models.DateTimeField(default=timezone.now, help_text="The RRULE counts from here.")
    timezone = models.CharField(max_length=64, default="UTC")
    catch_up = models.CharField(max_length=6, choices=CatchUp, default=CatchUp.LATEST)
    allow_overlap = models.BooleanField(default=False)
    next_run_at = models.DateTimeField(null=True, blank=True, db_index=True)
    failures = models.PositiveIntegerField(default=0, help_text="Of its latest runs, in a row.")

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=Q(state="active") | Q(next_run_at=None), name="paused_is_never_due"
            )
        ]


class Trigger(RunTemplate, HoldsSecret):
    filter = models.TextField(null=True, blank=True)
    session_key = models.TextField(null=True, blank=True)
    max_runs_per_hour = models.PositiveIntegerField(default=100)


class Firing(models.Model):
    """One due time of a schedule, or one event of a trigger, and what came of it."""

    class Status(models.TextChoices):
        SCHEDULED = "scheduled"  # A missed time that waits for the run before it.
        RUNNING = "running"
        SUCCEEDED = "succeeded"
        FAILED = "failed"
        SKIPPED = "skipped"

    OPEN = (Status.SCHEDULED, Status.RUNNING)

    id = models.CharField(primary_key=True, max_length=32, default=new_id, editable=False)
    schedule = models.ForeignKey(
        Schedule, models.CASCADE, null=True, blank=True, related_name="firings", db_index=False
    )
    trigger = models.ForeignKey(
        Trigger, models.CASCADE, null=True, blank=True, related_name="firings", db_index=False
    )
    manual = models.BooleanField(default=False, help_text="Its owner asked for it.")
    delivery_id = models.CharField(max_length=255, null=True, blank=True)
    session_key = models.CharField(max_length=64, null=True, blank=True, help_text="A digest.")
    # The record outlives a deleted session.
    run = models.ForeignKey(
        Dispatch, models.DO_NOTHING, null=True, blank=True, related_name="+", db_constraint=False
    )
    session_id = models.CharField(max_length=32, null=True, blank=True)

    status = models.CharField(max_length=9, choices=Status, default=Status.SCHEDULED)
    error_code = models.CharField(max_length=64, null=True, blank=True)
    error = models.TextField(null=True, blank=True)
    scheduled_at = models.DateTimeField(default=timezone.now)
    fired_at = models.DateTimeField(null=True, blank=True)
    finished_at = models.DateTimeField(null=True, blank=True, db_index=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["schedule", "scheduled_at"],
                condition=Q(manual=False),
                name="one_firing_per_time",
            ),
            models.UniqueConstraint(
                fields=["trigger", "delivery_id"], name="one_firing_per_delivery"
            ),
        ]
        indexes = [
            models.Index(fields=["schedule", "scheduled_at", "id"]),
            models.Index(fields=["trigger", "scheduled_at", "id"]),
            models.Index(fields=["trigger", "session_key"]),
            models.Index(fields=["status", "schedule"]),
        ]

    def __str__(self) -> str:
        return self.id


class Webhook(Automation, HoldsSecret):
    """Its URL is encrypted with its signing secret, because a URL such as Slack's is a key."""

    class Format(models.TextChoices):
        JSON = "json"
        SLACK = "slack"

    class Event(models.TextChoices):
        COMPLETED = "run.completed", "A run completes"
        FAILED = "run.failed", "A run fails"
        NEEDS_INPUT = "run.needs_input", "A run needs me"
        OVER_BUDGET = "run.over_budget", "A run is over its budget"
        CANCELLED = "run.cancelled", "A run is cancelled"
        SCHEDULE_PAUSED = "schedule.paused", "A schedule is paused for failing"

    events = models.JSONField()
    format = models.CharField(max_length=5, choices=Format, default=Format.JSON)
    server_url = models.TextField(help_text="For links, unless OMNIGENT_PUBLIC_URL is set.")

    @property
    def secret(self) -> str:
        return self.decrypt().partition(" ")[0]

    @property
    def url(self) -> str:
        return self.decrypt().partition(" ")[2]

    def set_destination(self, url: str, secret: str) -> None:
        self.encrypt(f"{secret} {url}")


class Delivery(models.Model):
    """One event for one webhook. Its id is the `webhook-id` of every attempt."""

    class Status(models.TextChoices):
        PENDING = "pending"
        SENDING = "sending"  # A runner has claimed it until `due_at`.
        SUCCEEDED = "succeeded"
        FAILED = "failed"

    id = models.CharField(primary_key=True, max_length=32, default=new_id, editable=False)
    # With a constraint, deleting a webhook could fail the transaction that ends a run.
    webhook = models.ForeignKey(
        Webhook, models.CASCADE, related_name="deliveries", db_constraint=False, db_index=False
    )
    event = models.CharField(max_length=32)
    session_id = models.CharField(max_length=32, null=True, blank=True)
    body = models.TextField()

    status = models.CharField(max_length=9, choices=Status, default=Status.PENDING)
    due_at = models.DateTimeField(null=True, blank=True, default=timezone.now, db_index=True)
    attempts = models.PositiveIntegerField(default=0, help_text="Also the fence of a claim.")
    failures = models.PositiveIntegerField(default=0, help_text="Since it was last sent by hand.")
    response_status = models.PositiveSmallIntegerField(null=True, blank=True)
    error = models.TextField(null=True, blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    attempted_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        verbose_name_plural = "deliveries"
        indexes = [models.Index(fields=["webhook", "created_at", "id"])]

    def __str__(self) -> str:
        return self.id

"""One entry of a session's transcript."""

from django.db import models
from django.utils import timezone

from omnigent.core.fields import QuickJSONField
from omnigent.core.ids import new_id
from sessions_app.models.sessions import Session


class CallOutcome(models.TextChoices):
    """How a tool call ended."""

    COMPLETED = "completed"
    FAILED = "failed"
    DENIED = "denied"  # By a policy or a person.
    CANCELLED = "cancelled"
    UNKNOWN = "unknown"  # It started, and nobody saw it end.


class Item(models.Model):
    """Append-only. People read items in `seq` order; a model, in (`round`, `seq`) order."""

    class Status(models.TextChoices):
        COMPLETED = "completed"
        ACTION_REQUIRED = "action_required"  # A call, for as long as it waits for the API client.

    class Cause(models.TextChoices):
        """Why the server wrote a user message. Unlike `data`, no client can set it."""

        INTERRUPT = "interrupt"
        TIMER = "timer"
        NUDGE = "nudge"
        REMINDER = "reminder"

    seq = models.BigAutoField(primary_key=True)
    id = models.CharField(max_length=32, unique=True, default=new_id, editable=False)
    session = models.ForeignKey(Session, models.CASCADE, related_name="items", db_index=False)
    round = models.PositiveIntegerField()
    response_id = models.CharField(max_length=200)
    type = models.CharField(max_length=32)
    status = models.CharField(max_length=15, choices=Status, default=Status.COMPLETED)
    outcome = models.CharField(
        max_length=9,
        choices=CallOutcome,
        null=True,
        blank=True,
        help_text="Of a call, or `denied` on a policy's denial.",
    )
    data = QuickJSONField()
    private = models.JSONField(null=True, blank=True, help_text="For the provider, not the API.")
    cause = models.CharField(max_length=16, choices=Cause, null=True, blank=True)
    created_by = models.CharField(max_length=150, null=True, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [models.Index(fields=["session", "seq"])]

    def __str__(self) -> str:
        return f"{self.type} {self.id}"


class WholeOutput(models.Model):
    """A tool's output that is too long for its item, which has only the beginning and the end."""

    item = models.OneToOneField(Item, models.CASCADE, primary_key=True, related_name="whole")
    text = models.TextField()

    def __str__(self) -> str:
        return f"output of item {self.item_id}"

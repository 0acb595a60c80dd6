"""A tool call, from the model's request to its output."""

from django.db import models
from django.utils import timezone

from omnigent.core.ids import new_id
from sessions_app.models.items import CallOutcome
from sessions_app.models.turns import Turn


class Call(models.Model):
    class State(models.TextChoices):
        READY = "ready"
        STARTED = "started"  # May have had an effect, so it runs again only if `idempotent`.
        WAITING = "waiting"  # For a child, a person or the API client.
        DONE = "done"

    OPEN = (State.READY, State.STARTED, State.WAITING)

    id = models.CharField(primary_key=True, max_length=32, default=new_id, editable=False)
    turn = models.ForeignKey(Turn, models.CASCADE, related_name="calls", db_index=False)
    call_id = models.TextField(help_text="The model's own id, which is no key: models reuse them.")
    name = models.TextField()
    arguments = models.TextField()
    for_client = models.BooleanField(default=False, help_text="It waits for the API client.")
    guarded = models.BooleanField(default=False, help_text="Its output must pass the policies.")
    idempotent = models.BooleanField(default=False, help_text="It runs again after a crash.")
    state = models.CharField(max_length=8, choices=State, default=State.READY)
    output = models.TextField(null=True, blank=True, help_text="Only where no item holds it.")
    outcome = models.CharField(
        max_length=9,
        choices=CallOutcome,
        null=True,
        blank=True,
        help_text="An open call has one only while its output waits for the policies.",
    )
    question = models.TextField(null=True, blank=True, help_text="What it asks the parent.")
    created_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=models.Q(state="done", finished_at__isnull=False, outcome__isnull=False)
                | (~models.Q(state="done") & models.Q(finished_at__isnull=True)),
                name="done_call_has_outcome",
            )
        ]
        indexes = [
            models.Index(fields=["turn", "state"]),
            models.Index(
                fields=["state"], condition=models.Q(question__isnull=False), name="call_asks"
            ),
        ]

    def __str__(self) -> str:
        return self.name

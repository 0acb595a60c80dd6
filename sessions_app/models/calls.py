"""A tool call, from the model's request to its output."""

from django.db import models
from django.utils import timezone

from omnigent.core.ids import new_id
from sessions_app.models.turns import Turn


class Call(models.Model):
    class State(models.TextChoices):
        READY = "ready"
        STARTED = "started"  # May have had an effect, so it never runs again.
        WAITING = "waiting"  # For a child, a person or the API client.
        DONE = "done"

    id = models.CharField(primary_key=True, max_length=32, default=new_id, editable=False)
    turn = models.ForeignKey(Turn, models.CASCADE, related_name="calls", db_index=False)
    call_id = models.TextField(help_text="The model's own id, which is no key: models reuse them.")
    name = models.TextField()
    arguments = models.TextField()
    for_client = models.BooleanField(default=False, help_text="It waits for the API client.")
    guarded = models.BooleanField(default=False, help_text="Its output must pass the policies.")
    state = models.CharField(max_length=8, choices=State, default=State.READY)
    output = models.TextField(null=True, blank=True, help_text="Only where no item holds it.")
    question = models.TextField(null=True, blank=True, help_text="What it asks the parent.")
    created_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        indexes = [
            models.Index(fields=["turn", "state"]),
            models.Index(
                fields=["state"], condition=models.Q(question__isnull=False), name="call_asks"
            ),
        ]

    def __str__(self) -> str:
        return self.name

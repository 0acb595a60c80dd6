"""Something that a person is asked to decide."""

from django.db import models
from django.utils import timezone

from omnigent.core.ids import new_id
from sessions_app.models.calls import Call
from sessions_app.models.sessions import Session
from sessions_app.models.turns import Turn


def elicitation_id() -> str:
    return f"elicit_{new_id()}"


class Elicitation(models.Model):
    class Kind(models.TextChoices):
        APPROVAL = "approval"
        QUESTION = "question"
        DECISION = "decision"  # An environment's question, for which nothing waits.

    class State(models.TextChoices):
        PENDING = "pending"
        ACCEPT = "accept"
        DECLINE = "decline"
        CANCEL = "cancel"
        EXPIRED = "expired"

    id = models.CharField(primary_key=True, max_length=40, default=elicitation_id, editable=False)
    session = models.ForeignKey(Session, models.CASCADE, related_name="elicitations")
    turn = models.ForeignKey(
        Turn, models.CASCADE, null=True, blank=True, related_name="elicitations"
    )
    call = models.ForeignKey(
        Call, models.CASCADE, null=True, blank=True, related_name="elicitations"
    )
    kind = models.CharField(max_length=16, choices=Kind)
    message = models.TextField()
    params = models.JSONField(default=dict, blank=True, help_text="Shown beside the message.")
    audience = models.JSONField(
        help_text="Its session and each ancestor, with the task through which that one is asked."
    )

    state = models.CharField(max_length=8, choices=State, default=State.PENDING)
    content = models.JSONField(null=True, blank=True, help_text="What came with the answer.")
    answered_by = models.CharField(max_length=150, null=True, blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField()
    resolved_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        indexes = [models.Index(fields=["state", "expires_at"])]

    def __str__(self) -> str:
        return self.id

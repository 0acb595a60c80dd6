"""A piece of work for a runner, and its lease."""

from django.db import models
from django.utils import timezone

from omnigent.core.ids import new_id
from sessions_app.models.outcomes import Outcome
from sessions_app.models.sessions import Session


def response_id() -> str:
    return f"resp_{new_id()}"


class Turn(models.Model):
    """One response of a session or, if `background`, one tool call that runs beside them."""

    class State(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        PARKED = "parked"  # Waits for something, and holds no thread.
        PAUSED = "paused"  # The same, for more budget.
        COMPLETED = "completed"
        FAILED = "failed"
        CANCELLED = "cancelled"

    class Compaction(models.TextChoices):
        """What a `compact` event still asks of the turn."""

        FIRST = "first"
        ONLY = "only"

    OPEN = (State.QUEUED, State.RUNNING, State.PARKED, State.PAUSED)
    SUSPENDED = (State.PARKED, State.PAUSED)

    id = models.CharField(primary_key=True, max_length=40, default=response_id, editable=False)
    session = models.ForeignKey(Session, models.CASCADE, related_name="turns", db_index=False)
    task = models.ForeignKey(
        "Dispatch",
        models.DO_NOTHING,
        null=True,
        blank=True,
        related_name="+",
        db_index=False,
        db_constraint=False,
        help_text="The session's task, if this turn works on it.",
    )
    round = models.PositiveIntegerField()
    steers = models.PositiveIntegerField(default=0, help_text="Each raised `round` by one.")
    background = models.BooleanField(default=False)
    agent_version = models.PositiveIntegerField()
    model_override = models.CharField(max_length=200, null=True, blank=True)
    client_tools = models.JSONField(default=list, blank=True)
    compaction = models.CharField(max_length=5, choices=Compaction, null=True, blank=True)

    state = models.CharField(max_length=10, choices=State, default=State.QUEUED)
    fence = models.PositiveIntegerField(default=0, help_text="Raised by every claim.")
    runner_id = models.CharField(max_length=200, null=True, blank=True)
    due_at = models.DateTimeField(
        null=True, blank=True, help_text="When it was queued, or when its lease ends."
    )
    lapses = models.PositiveIntegerField(default=0, help_text="Leases lost since the last step.")
    lapses_in_tools = models.PositiveIntegerField(default=0, help_text="Never reset.")
    answers = models.PositiveIntegerField(default=0, help_text="Model answers stored.")
    tokens = models.JSONField(default=dict, blank=True)
    held_answer = models.JSONField(null=True, blank=True, help_text="Yet to pass the policies.")

    outcome = models.CharField(max_length=12, choices=Outcome, null=True, blank=True)
    result = models.TextField(null=True, blank=True, help_text="Its finished answer to `task`.")
    note = models.TextField(null=True, blank=True, help_text="What the server adds to `result`.")
    error = models.JSONField(
        null=True, blank=True, help_text="Why it failed, is paused, or added nothing to `task`."
    )

    phases = models.JSONField(
        null=True, blank=True, help_text="For the timeline. Empty if an older release made it."
    )

    created_at = models.DateTimeField(default=timezone.now)
    started_at = models.DateTimeField(null=True, blank=True)
    finished_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["session"],
                condition=models.Q(finished_at=None, background=False),
                name="one_open_turn_per_session",
            ),
            models.CheckConstraint(
                condition=models.Q(
                    state__in=("queued", "running", "parked", "paused"),
                    finished_at=None,
                    outcome=None,
                )
                | models.Q(
                    state__in=("completed", "failed", "cancelled"),
                    finished_at__isnull=False,
                    outcome__isnull=False,
                ),
                name="turn_ends_with_outcome",
            ),
        ]
        indexes = [
            models.Index(fields=["session", "state"]),
            models.Index(
                fields=["due_at"], condition=models.Q(due_at__isnull=False), name="turn_due"
            ),
            models.Index(
                fields=["session"], condition=models.Q(state="paused"), name="turn_paused"
            ),
        ]

    def __str__(self) -> str:
        return self.id

    @property
    def first_round(self) -> int:
        return self.round - self.steers

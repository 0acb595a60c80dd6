"""Work handed off by a session, and its one result."""

from django.db import models
from django.utils import timezone

from omnigent.core.ids import new_id
from sessions_app.models.calls import Call
from sessions_app.models.sessions import Session
from sessions_app.models.turns import Turn


class Dispatch(models.Model):
    """A session's inbox is its dispatches that are `unread`."""

    class Form(models.TextChoices):
        SEND = "send"
        TASK = "task"
        BACKGROUND = "background"
        SUBTASK = "subtask"
        SUBTASKS = "subtasks"
        TOOL = "tool"  # A background turn does the work, and there is no child.

    class State(models.TextChoices):
        WAITING = "waiting"  # For a place in its lane.
        RUNNING = "running"
        COMPLETED = "completed"
        FAILED = "failed"
        CANCELLED = "cancelled"

    OPEN = (State.WAITING, State.RUNNING)

    id = models.CharField(primary_key=True, max_length=32, default=new_id, editable=False)
    parent = models.ForeignKey(Session, models.CASCADE, related_name="dispatches", db_index=False)
    call = models.ForeignKey(Call, models.CASCADE, related_name="dispatches", db_index=False)
    index = models.PositiveIntegerField(default=0)
    form = models.CharField(max_length=10, choices=Form)
    # The result outlives a deleted child.
    child = models.ForeignKey(
        Session, models.DO_NOTHING, null=True, blank=True, related_name="tasks", db_constraint=False
    )
    turn = models.OneToOneField(Turn, models.CASCADE, null=True, blank=True)
    agent_name = models.TextField(help_text="Or the tool's.")
    title = models.TextField(blank=True)
    objective = models.TextField(blank=True)

    state = models.CharField(max_length=10, choices=State, default=State.RUNNING)
    result = models.TextField(blank=True, help_text="The answer, or the error.")
    unread = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)
    settled_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        verbose_name_plural = "dispatches"
        constraints = [
            models.UniqueConstraint(fields=["call", "index"], name="one_dispatch_per_call_index"),
            models.UniqueConstraint(
                fields=["child"], condition=models.Q(state="running"), name="one_task_per_child"
            ),
        ]
        indexes = [
            models.Index(fields=["parent", "state"]),
            models.Index(fields=["parent"], condition=models.Q(unread=True), name="inbox"),
        ]

    def __str__(self) -> str:
        return f"{self.agent_name}:{self.title}"

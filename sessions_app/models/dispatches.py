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
        WAITING = "waiting"  # For a slot, or for the dispatch before it.
        RUNNING = "running"
        COMPLETED = "completed"
        FAILED = "failed"
        CANCELLED = "cancelled"

    OPEN = (State.WAITING, State.RUNNING)
    BLOCKING = (Form.TASK, Form.SUBTASK, Form.SUBTASKS)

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
    message = models.JSONField(null=True, blank=True, help_text="For the child, until it starts.")

    slots = models.PositiveIntegerField(
        null=True, blank=True, help_text="How many may run at once."
    )
    in_order = models.BooleanField(default=False, help_text="Waits for its call's earlier ones.")
    timeout = models.FloatField(null=True, blank=True)
    inline = models.BooleanField(default=True, help_text="Its notice carries the result.")
    has_events = models.BooleanField(default=True)

    state = models.CharField(max_length=10, choices=State, default=State.RUNNING)
    result = models.TextField(blank=True, help_text="The answer, or the error.")
    unread = models.BooleanField(default=False)
    repairs = models.PositiveIntegerField(default=0)
    usage = models.JSONField(
        default=dict,
        blank=True,
        help_text="What it spent; until then, the child's totals at its start.",
    )
    created_at = models.DateTimeField(default=timezone.now)
    started_at = models.DateTimeField(null=True, blank=True)
    deadline = models.DateTimeField(null=True, blank=True)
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
            models.Index(
                fields=["deadline"], condition=models.Q(deadline__isnull=False), name="task_due"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.agent_name}:{self.title}"

    @property
    def blocking(self) -> bool:
        """Its result is its call's output."""
        return self.form in self.BLOCKING

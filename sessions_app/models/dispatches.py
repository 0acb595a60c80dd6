"""A task: work that a session or a user has handed off, and its one result."""

import json

from django.contrib.auth.models import User
from django.db import models
from django.utils import timezone

from omnigent.core.ids import new_id
from omnigent.core.text import Json
from sessions_app.agents.spec import AgentSpec
from sessions_app.models.calls import Call
from sessions_app.models.outcomes import Outcome
from sessions_app.models.sessions import Session
from sessions_app.models.turns import Turn


class Dispatch(models.Model):
    """A session's inbox is its dispatches that are `unread`.

    A run is a task with no parent and no call: a user gave it to a top-level session, its `child`.
    """

    class Form(models.TextChoices):
        SEND = "send"
        TASK = "task"
        BACKGROUND = "background"
        SUBTASK = "subtask"
        SUBTASKS = "subtasks"
        TOOL = "tool"  # A background turn does the work, and there is no child.
        RUN = "run"

    class State(models.TextChoices):
        WAITING = "waiting"  # For a slot, or for the dispatch before it.
        RUNNING = "running"
        COMPLETED = "completed"
        FAILED = "failed"
        CANCELLED = "cancelled"

    OPEN = (State.WAITING, State.RUNNING)
    BLOCKING = (Form.TASK, Form.SUBTASK, Form.SUBTASKS)

    id = models.CharField(primary_key=True, max_length=32, default=new_id, editable=False)
    parent = models.ForeignKey(
        Session, models.CASCADE, null=True, blank=True, related_name="dispatches", db_index=False
    )
    call = models.ForeignKey(
        Call, models.CASCADE, null=True, blank=True, related_name="dispatches", db_index=False
    )
    started_by = models.ForeignKey(
        User, models.SET_NULL, null=True, blank=True, related_name="runs", db_index=False
    )
    index = models.PositiveIntegerField(default=0)
    form = models.CharField(max_length=10, choices=Form)
    # The result outlives a deleted child.
    child = models.ForeignKey(
        Session, models.DO_NOTHING, null=True, blank=True, related_name="tasks", db_constraint=False
    )
    turn = models.OneToOneField(Turn, models.CASCADE, null=True, blank=True)
    retry_of = models.ForeignKey(
        "self",
        models.DO_NOTHING,
        null=True,
        blank=True,
        related_name="+",
        db_index=False,
        db_constraint=False,
    )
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

    # As text, since PostgreSQL would reorder its properties.
    output_schema = models.TextField(blank=True, help_text="Of a run.")
    instructions = models.TextField(null=True, blank=True, help_text="From a run's caller.")
    session_changes = models.JSONField(
        null=True, blank=True, help_text="The fields that a run sets on its session when it starts."
    )
    after_event = models.PositiveBigIntegerField(default=0, help_text="A run's events follow it.")

    state = models.CharField(max_length=10, choices=State, default=State.RUNNING)
    cancelling = models.BooleanField(default=False, help_text="A stop has yet to settle it.")
    outcome = models.CharField(max_length=12, choices=Outcome, null=True, blank=True)
    result = models.TextField(blank=True, help_text="The answer, or the error.")
    error_code = models.CharField(max_length=64, blank=True)
    note = models.TextField(blank=True, help_text="Goes with a result that must stay valid JSON.")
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
            models.CheckConstraint(
                condition=models.Q(state__in=("waiting", "running"), settled_at=None, outcome=None)
                | models.Q(
                    state__in=("completed", "failed", "cancelled"),
                    settled_at__isnull=False,
                    outcome__isnull=False,
                ),
                name="task_ends_with_outcome",
            ),
            models.CheckConstraint(
                condition=models.Q(form="run", parent=None, call=None)
                | models.Q(~models.Q(form="run"), parent__isnull=False, call__isnull=False),
                name="only_a_run_has_no_parent",
            ),
        ]
        indexes = [
            models.Index(
                fields=["started_by", "created_at", "id"],
                condition=models.Q(started_by__isnull=False),
                name="runs_of_user",
            ),
            models.Index(fields=["parent", "state"]),
            models.Index(fields=["parent"], condition=models.Q(unread=True), name="inbox"),
            models.Index(fields=["parent"], condition=models.Q(cancelling=True), name="cancelling"),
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

    @property
    def is_run(self) -> bool:
        return self.form == self.Form.RUN

    @property
    def history_id(self) -> str:
        """The `response_id` of the earlier messages that came with a run."""
        return f"seed_{self.id}"

    def schema(self, agent: AgentSpec) -> Json | None:
        """The JSON Schema that the result must meet, when `agent` works on this task."""
        if self.output_schema:
            return json.loads(self.output_schema)
        return agent.delegation.output_schema

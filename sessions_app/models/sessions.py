"""One conversation with one agent, and its place in a tree."""

from django.contrib.auth.models import User
from django.db import models
from django.utils import timezone

from omnigent.core.errors import Refusal
from omnigent.core.ids import new_id
from omnigent.core.text import Json
from sessions_app.agents.spec import AgentSpec
from sessions_app.models.agents import Agent


class Session(models.Model):
    class Status(models.TextChoices):
        IDLE = "idle"
        RUNNING = "running"  # A turn is open.
        WAITING = "waiting"  # No turn is open, and children are at work.
        FAILED = "failed"

    class Task(models.TextChoices):
        """How a child's latest piece of work stands."""

        LAUNCHING = "launching"
        IN_PROGRESS = "in_progress"
        COMPLETED = "completed"
        FAILED = "failed"
        CANCELLED = "cancelled"

    id = models.CharField(primary_key=True, max_length=32, default=new_id, editable=False)
    owner = models.ForeignKey(User, models.PROTECT, related_name="sessions", db_index=False)
    agent = models.ForeignKey(Agent, models.PROTECT, related_name="sessions")
    sub_agent_name = models.CharField(max_length=200, null=True, blank=True)
    is_subtask = models.BooleanField(default=False)

    parent = models.ForeignKey(
        "self", models.CASCADE, null=True, blank=True, related_name="children", db_index=False
    )
    root = models.ForeignKey("self", models.DO_NOTHING, related_name="tree")
    depth = models.PositiveIntegerField(default=0)

    title = models.TextField(null=True, blank=True)
    labels = models.JSONField(default=dict, blank=True)
    variables = models.JSONField(default=dict, blank=True)
    limits = models.JSONField(default=dict, blank=True)
    model_override = models.TextField(null=True, blank=True)
    harness_override = models.CharField(max_length=64, null=True, blank=True)
    reasoning_effort = models.CharField(max_length=16, null=True, blank=True)
    workspace = models.TextField(null=True, blank=True)  # Only shown: an import may name any.
    folder = models.TextField(
        null=True, blank=True, help_text="An admin's, that the tree works in."
    )
    external_session_id = models.CharField(max_length=200, null=True, blank=True)
    outside = models.CharField(
        max_length=32,
        blank=True,
        help_text="The program that runs it elsewhere. No turn runs here.",
    )
    on_record = models.BooleanField(default=False, help_text="On a root: its tree has coordinated.")
    runner_id = models.CharField(max_length=200, null=True, blank=True)
    archived = models.BooleanField(default=False)
    closed = models.BooleanField(default=False)
    commented = models.BooleanField(default=False, help_text="It has review comments.")

    status = models.CharField(max_length=8, choices=Status, default=Status.IDLE)
    task_status = models.CharField(max_length=12, choices=Task, null=True, blank=True)
    paused = models.BooleanField(default=False, help_text="Has work, and waits for more budget.")
    error = models.JSONField(null=True, blank=True)
    preview = models.TextField(null=True, blank=True)

    # Turns are numbered. Input is stored for the round after the latest, which fixes what each
    # turn sees. `unseen` is what that input asks of the next turn, and empty if it needs none.
    round = models.PositiveIntegerField(default=0)
    unseen = models.JSONField(default=dict, blank=True)
    active_turn_id = models.CharField(max_length=40, null=True, blank=True)

    policy_state = models.JSONField(default=dict, blank=True)
    # These three spare a session with no policies every query about them.
    has_rulings = models.BooleanField(default=False)
    policy_edits = models.PositiveIntegerField(default=0, help_text="On a root: in its tree.")
    unscreened = models.JSONField(
        default=dict,
        blank=True,
        help_text="Children's results and questions, with the round of each.",
    )

    usage = models.JSONField(default=dict, blank=True, help_text="By model, with descendants.")
    context_tokens = models.PositiveBigIntegerField(null=True, blank=True)
    read_from = models.PositiveBigIntegerField(default=0, help_text="Earlier items are compacted.")

    # On a root: its tree's sessions, latest event, and latest that can no longer be replayed.
    tree_size = models.PositiveIntegerField(default=1)
    last_event = models.PositiveBigIntegerField(default=0)
    pruned_event = models.PositiveBigIntegerField(default=0)

    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["parent", "title"],
                condition=models.Q(closed=False, parent__isnull=False),
                name="one_open_child_per_title",
            )
        ]
        indexes = [
            models.Index(fields=["owner", "depth", "created_at", "id"]),
            models.Index(fields=["owner", "depth", "updated_at", "id"]),
            models.Index(fields=["parent", "created_at", "id"]),
            models.Index(
                fields=["owner", "paused", "root"], condition=models.Q(paused=True), name="paused"
            ),
        ]

    def __str__(self) -> str:
        return self.title or self.id

    @property
    def busy(self) -> bool:
        return self.paused or self.status in (self.Status.RUNNING, self.Status.WAITING)

    @property
    def agent_name(self) -> str:
        if self.is_subtask:
            return f"subtask-{self.id[-8:]}"
        return self.sub_agent_name or self.agent.name

    def spec(self, version: int | None = None) -> AgentSpec:
        """The agent or sub-agent that this session runs. Raises if a new version dropped it."""
        spec = self.agent.definition(version).spec
        found = spec.sub_agent(self.sub_agent_name) if self.sub_agent_name else spec
        if found is None:
            raise Refusal(
                f"{spec.name} no longer has a sub-agent named {self.sub_agent_name}.",
                code="session_agent_missing",
            )
        if self.harness_override in found.executor.allowed_harnesses:
            executor = found.executor.model_copy(update={"harness": self.harness_override})
            return found.model_copy(update={"executor": executor})
        return found.for_subtask() if self.is_subtask else found

    def caps(self) -> Json:
        """The limits on this session with its descendants. A root also has its agent's."""
        inherited = () if self.parent_id else self.agent.definition().spec.limits
        both = (*inherited, *self.limits.items())
        return {name: value for name, value in both if value is not None}

    def descendant_ids(self) -> list[str]:
        found, level = [], [self.id]
        while level := list(Session.objects.filter(parent__in=level).values_list("id", flat=True)):
            found += level
        return found

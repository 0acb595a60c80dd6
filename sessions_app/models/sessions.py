"""One conversation with one agent, and its place in a tree."""

from collections.abc import Collection

from django.conf import settings
from django.contrib.auth.models import User
from django.db import models
from django.utils import timezone

from omnigent.core.errors import Conflict, NotFound, Refusal
from omnigent.core.ids import new_id
from omnigent.core.text import Json
from sessions_app.agents import ceilings
from sessions_app.agents.spec import MAX_TREE_DEPTH, AgentSpec
from sessions_app.models.agents import Agent
from sessions_app.models.outcomes import Outcome


class VisibleSessions(models.Manager["Session"]):
    def get_queryset(self) -> models.QuerySet["Session"]:
        return super().get_queryset().filter(hidden=None)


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

    class Hidden(models.TextChoices):
        """Why nobody may see it. Both take many transactions."""

        COPYING = "copying"  # A fork that is not complete.
        DELETED = "deleted"

    BUSY = models.Q(status__in=(Status.RUNNING, Status.WAITING)) | models.Q(paused=True)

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
    repository = models.JSONField(
        null=True, blank=True, help_text="On a root: what its workspace was cloned from."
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
    hidden = models.CharField(max_length=7, choices=Hidden, null=True, blank=True)
    confined = models.BooleanField(
        null=True,
        blank=True,
        help_text="An editor added it, so it reaches no more than its parent.",
    )
    commented = models.BooleanField(default=False, help_text="It has review comments.")

    preview = models.TextField(null=True, blank=True)

    # Derived from other rows by `lifecycle.status`, and stored so that lists can filter on them.
    status = models.CharField(max_length=8, choices=Status, default=Status.IDLE)
    outcome = models.CharField(
        max_length=12, choices=Outcome, null=True, blank=True, help_text="Empty while it works."
    )
    task_status = models.CharField(max_length=12, choices=Task, null=True, blank=True)
    paused = models.BooleanField(default=False, help_text="Has work, and waits for more budget.")
    error = models.JSONField(null=True, blank=True)

    # How its latest work ended. A stop or a denied message can end work that has no turn.
    last_outcome = models.CharField(max_length=12, choices=Outcome, null=True, blank=True)
    last_error = models.JSONField(null=True, blank=True)
    stopping = models.BooleanField(default=False, help_text="A stop has yet to reach it.")

    # The model reads items up to this round. New input is stored for the round after.
    round = models.PositiveIntegerField(default=0)
    active_turn_id = models.CharField(max_length=40, null=True, blank=True)

    has_runs = models.BooleanField(default=False, help_text="Spares other roots the query for one.")

    policy_state = models.JSONField(default=dict, blank=True)
    # These two spare a session with no policies every query about them.
    has_rulings = models.BooleanField(default=False)
    policy_edits = models.PositiveIntegerField(default=0, help_text="On a root: in its tree.")

    usage = models.JSONField(default=dict, blank=True, help_text="By model, with descendants.")
    context_tokens = models.PositiveBigIntegerField(null=True, blank=True)
    read_from = models.PositiveBigIntegerField(default=0, help_text="Earlier items are compacted.")

    # On a root: its tree's sessions, latest event, and latest that can no longer be replayed.
    tree_size = models.PositiveIntegerField(default=1)
    last_event = models.PositiveBigIntegerField(default=0)
    pruned_event = models.PositiveBigIntegerField(default=0)
    traceparent = models.CharField(
        max_length=55, null=True, blank=True, help_text="On a root: the trace that it continues."
    )

    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now)

    objects = VisibleSessions()
    with_hidden = models.Manager["Session"]()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["parent", "title"],
                condition=models.Q(closed=False, parent__isnull=False),
                name="one_open_child_per_title",
            ),
            models.CheckConstraint(
                condition=models.Q(outcome=None) | models.Q(status__in=("idle", "failed")),
                name="no_outcome_while_at_work",
            ),
        ]
        indexes = [
            models.Index(fields=["owner", "depth", "created_at", "id"]),
            models.Index(fields=["owner", "depth", "updated_at", "id"]),
            models.Index(fields=["parent", "created_at", "id"]),
            models.Index(
                fields=["owner", "depth", "outcome", "updated_at"],
                condition=models.Q(outcome="failed"),
                name="failed",
            ),
            models.Index(
                fields=["owner", "paused", "root"], condition=models.Q(paused=True), name="paused"
            ),
            models.Index(
                fields=["root", "-depth", "id"], condition=models.Q(stopping=True), name="stopping"
            ),
            models.Index(
                fields=["hidden", "root", "-depth", "id"],
                condition=models.Q(hidden__isnull=False),
                name="hidden",
            ),
        ]

    def __str__(self) -> str:
        return self.title or self.id

    @property
    def busy(self) -> bool:
        return self.paused or self.status in (self.Status.RUNNING, self.Status.WAITING)

    @property
    def takes_tasks(self) -> bool:
        return self.parent_id is not None or self.has_runs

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
        executor = found.executor
        if is_overridden := self.harness_override in executor.allowed_harnesses:
            executor = executor.model_copy(update={"harness": self.harness_override})
        if executor.model is None and (above := spec.executor_above(self.sub_agent_name or "")):
            executor = executor.with_endpoint_of(above)
        if executor is not found.executor:
            found = found.model_copy(update={"executor": executor})
        return found.for_subtask() if self.is_subtask and not is_overridden else found

    def require_visible(self) -> None:
        """For a session read under its tree's lock: it may have been deleted since it was found."""
        if self.hidden:
            raise NotFound(f"Session {self.id} not found.")

    def require_open(self) -> None:
        """Raises `Conflict` unless it can take input."""
        self.require_visible()
        if self.closed:
            raise Conflict(f"Session {self.id} is closed and takes no more messages.")
        if self.stopping:
            raise Conflict(f"Session {self.id} is being stopped. Try again in a moment.")

    def caps(self) -> Json:
        """The limits on this session with its descendants. A root also has its agent's."""
        inherited = () if self.parent_id else self.agent.definition().spec.limits
        both = (*inherited, *self.limits.items())
        return {name: value for name, value in both if value is not None}

    @staticmethod
    def deleted() -> models.QuerySet["Session"]:
        """Those whose rows have yet to be removed."""
        return Session.with_hidden.filter(hidden=Session.Hidden.DELETED)

    @staticmethod
    def check_ceilings(limits: Json) -> None:
        """Raises `Invalid` if these limits ask for more than the operator allows."""
        ceilings.check(limits)

    def tree_limits(self) -> tuple[int, int]:
        """How many levels of children, and how many sessions, this root's tree may have."""
        caps = self.caps()
        depth = min(caps.get("max_depth", settings.MAX_DEPTH), MAX_TREE_DEPTH)
        size = caps.get("max_sessions", settings.MAX_SESSIONS)
        return ceilings.apply("max_depth", depth), ceilings.apply("max_sessions", size)

    def descendant_ids(self) -> list[str]:
        return self.ids_below([self.id])

    @staticmethod
    def ids_below(ids: Collection[str | None]) -> list[str]:
        found: list[str] = []
        while ids := list(Session.objects.filter(parent__in=ids).values_list("id", flat=True)):
            found += ids
        return found

"""Environments, and the records of the sessions in them."""

from datetime import timedelta

from django.contrib.auth.models import User
from django.db import models
from django.utils import timezone

from omnigent.core.ids import new_id
from sessions_app.models.sessions import Session

ALIVE = timedelta(minutes=10)  # An outside session is alive this long after it reports.
COMMAND = timedelta(minutes=30)  # A running command keeps a silent session alive this long.
QUIET = timedelta(minutes=60)


class Environment(models.Model):
    id = models.CharField(primary_key=True, max_length=32, default=new_id, editable=False)
    name = models.CharField(max_length=120, unique=True)
    owner = models.ForeignKey(User, models.PROTECT, related_name="+")
    # One-to-one: an environment has one holder, and a session holds one environment.
    seat = models.OneToOneField(
        "AgentRecord", models.SET_NULL, null=True, blank=True, related_name="+"
    )
    lapse = models.DurationField(
        default=timedelta(minutes=20), help_text="Silence that costs an assignee its to-dos."
    )
    quiet = models.DurationField(default=QUIET, help_text="Silence that stops a dead session.")
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.name

    @property
    def holder(self) -> "AgentRecord | None":
        """The seated session, if it is alive. It holds again if it revives and is still seated."""
        return self.seat if self.seat and self.seat.alive else None


class FormerName(models.Model):
    name = models.CharField(primary_key=True, max_length=120)
    environment = models.ForeignKey(Environment, models.CASCADE, related_name="former_names")

    def __str__(self) -> str:
        return self.name


class Membership(models.Model):
    """A user's membership of an environment. The owner has one too."""

    environment = models.ForeignKey(Environment, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    default = models.BooleanField(default=False, help_text="Where this user's sessions start.")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["environment", "user"], name="one_membership"),
            models.UniqueConstraint(
                fields=["user"], condition=models.Q(default=True), name="one_default_per_user"
            ),
        ]

    def __str__(self) -> str:
        return f"membership {self.pk}"


class AgentRecord(models.Model):
    """A session's activity and environment. Its status is derived, so it is never stale."""

    session = models.OneToOneField(Session, models.CASCADE, primary_key=True, related_name="record")
    dispatcher = models.ForeignKey(
        "self", models.CASCADE, null=True, blank=True, related_name="crew"
    )
    environment = models.ForeignKey(
        Environment, models.SET_NULL, null=True, blank=True, related_name="records"
    )
    previous = models.ForeignKey(
        Environment, models.SET_NULL, null=True, blank=True, related_name="+"
    )
    created_at = models.DateTimeField(default=timezone.now)
    heard_at = models.DateTimeField(default=timezone.now)
    stopped_at = models.DateTimeField(null=True, blank=True)

    # What an outside session has reported.
    commands = models.JSONField(default=dict, blank=True, help_text="Tool calls in progress.")
    launches = models.JSONField(default=list, blank=True, help_text="Sub-agents about to start.")
    task = models.TextField(blank=True)
    briefed_on = models.CharField(max_length=32, blank=True)
    asking = models.BooleanField(default=False, help_text="It waits for its user.")
    compacting = models.BooleanField(default=False)
    compactions = models.JSONField(default=list, blank=True)
    halted = models.BooleanField(default=False, help_text="Told to stop, until its user goes on.")

    class Meta:
        indexes = [
            models.Index(fields=["heard_at"], condition=models.Q(stopped_at=None), name="unstopped")
        ]

    def __str__(self) -> str:
        return str(self.pk)

    @property
    def in_command(self) -> bool:
        since = (timezone.now() - COMMAND).timestamp()
        return any(command["at"] > since for command in self.commands.values())

    @property
    def alive(self) -> bool:
        if self.stopped_at or not self.session.outside:
            return not self.stopped_at
        return timezone.now() - self.heard_at < ALIVE or self.in_command

    @property
    def status(self) -> str:
        if self.stopped_at:
            return "stopped"
        if self.dispatcher_id:
            return "subagent"
        if self.compacting:
            return "compacting"
        return {"running": "working", "waiting": "busy"}.get(self.session.status, "idle")

    @property
    def held(self) -> Environment | None:
        return Environment.objects.filter(seat=self).first() if self.alive else None


class Hold(models.Model):
    """An eviction, which blocks the session's writes until it joins an environment again."""

    record = models.OneToOneField(AgentRecord, models.CASCADE, primary_key=True, related_name="+")
    environment = models.ForeignKey(Environment, models.CASCADE, related_name="holds")
    claimant = models.CharField(max_length=32)
    reason = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return (
            f"Environment {self.environment} was claimed by session {self.claimant} "
            f"({self.reason})."
        )


class Grant(models.Model):
    """Permission for all of a session's sub-agents to write in an environment."""

    record = models.ForeignKey(AgentRecord, models.CASCADE, related_name="grants", db_index=False)
    environment = models.ForeignKey(Environment, models.CASCADE, related_name="grants")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["record", "environment"], name="one_grant")]

    def __str__(self) -> str:
        return f"grant {self.pk}"

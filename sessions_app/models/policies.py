"""Policies that are set over the API, and what policies have decided."""

from django.contrib.auth.models import User
from django.db import models
from django.utils import timezone

from omnigent.core.ids import new_id
from sessions_app.agents.spec import PolicySpec
from sessions_app.models.elicitations import Elicitation
from sessions_app.models.sessions import Session


class Policy(models.Model):
    id = models.CharField(primary_key=True, max_length=32, default=new_id, editable=False)
    session = models.ForeignKey(
        Session,
        models.CASCADE,
        null=True,
        blank=True,
        related_name="policies",
        help_text="It holds for this session and its descendants. Empty: for the whole server.",
    )
    name = models.CharField(max_length=200)
    handler = models.CharField(max_length=200)
    factory_params = models.JSONField(null=True, blank=True)
    enabled = models.BooleanField(default=True)
    trusted = models.BooleanField(default=False, editable=False, help_text="Set by an admin.")
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    updated_at = models.DateTimeField(null=True, editable=False)

    class Meta:
        verbose_name_plural = "policies"
        constraints = [
            models.UniqueConstraint(fields=["session", "name"], name="one_policy_per_name"),
            models.UniqueConstraint(
                fields=["name"], condition=models.Q(session=None), name="one_server_policy_per_name"
            ),
        ]

    def __str__(self) -> str:
        return self.name

    def spec(self) -> PolicySpec:
        return PolicySpec(name=self.name, handler=self.handler, params=self.factory_params)


class Ruling(models.Model):
    """Committed with the policies' writes, so work that runs again is not judged again."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="rulings", db_index=False)
    phase = models.CharField(max_length=16)
    subject = models.CharField(max_length=64, help_text="The item, call, task or answer judged.")
    decision = models.JSONField()
    approval = models.OneToOneField(Elicitation, models.CASCADE, null=True, blank=True)
    message = models.JSONField(null=True, blank=True, help_text="Posted, and not yet approved.")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["session", "phase", "subject"], name="judged_once")
        ]

    def __str__(self) -> str:
        return f"{self.phase} {self.subject}"


class UserPolicyState(models.Model):
    """What policies remember across all sessions of one owner."""

    user = models.OneToOneField(User, models.CASCADE, primary_key=True, related_name="+")
    state = models.JSONField(default=dict)

    def __str__(self) -> str:
        return str(self.user)

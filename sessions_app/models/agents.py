"""An agent, and each version of its files."""

from dataclasses import dataclass
from functools import lru_cache

from django.contrib.auth.models import User
from django.db import models
from django.utils import timezone

from omnigent.core.ids import new_id
from sessions_app.agents.spec import AgentSpec


@dataclass(frozen=True)
class Definition:
    """A version in the form that the engine uses."""

    spec: AgentSpec
    trusted: bool
    bundle: str
    warnings: list[str]


class Agent(models.Model):
    id = models.CharField(primary_key=True, max_length=32, default=new_id, editable=False)
    owner = models.ForeignKey(
        User, models.CASCADE, null=True, blank=True, help_text="Empty: installed for everyone."
    )
    name = models.CharField(max_length=200, db_index=True)
    version = models.PositiveIntegerField(default=1)
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["name"], condition=models.Q(owner=None), name="one_installed_per_name"
            )
        ]

    def __str__(self) -> str:
        return self.name

    def definition(self, version: int | None = None) -> Definition:
        return _definition(self.id, version or self.version)


class AgentVersion(models.Model):
    """Never changed once stored."""

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="versions", db_index=False)
    number = models.PositiveIntegerField()
    # JSON, with API keys. As text, since PostgreSQL would reorder the properties of its schemas.
    spec = models.TextField(editable=False)
    bundle = models.CharField(max_length=64)
    digest = models.CharField(max_length=64, db_index=True)
    trusted = models.BooleanField(help_text="Uploaded by an admin, so it may be privileged.")
    warnings = models.JSONField(default=list)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "number"], name="one_per_number")]

    def __str__(self) -> str:
        return f"version {self.number}"


@lru_cache(maxsize=512)
def _definition(agent_id: str, number: int) -> Definition:
    row = AgentVersion.objects.get(agent_id=agent_id, number=number)
    return Definition(
        AgentSpec.model_validate_json(row.spec), row.trusted, row.bundle, row.warnings
    )

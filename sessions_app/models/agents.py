"""An agent, and each version of its files."""

from dataclasses import dataclass
from functools import lru_cache

from django.contrib.auth.models import User
from django.db import models
from django.utils import timezone

from omnigent.core import encryption
from omnigent.core.ids import new_id
from sessions_app.agents.spec import AgentSpec


@dataclass(frozen=True)
class Definition:
    """A version in the form that the engine uses."""

    spec: AgentSpec
    trusted: bool
    bundle: str  # Identifies the version. Only `catalog` reads the files.
    warnings: list[str]
    uploader_id: int | None = None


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

    @property
    def is_demo(self) -> bool:
        return self.owner_id is None and self.name == "demo"

    def definition(self, version: int | None = None) -> Definition:
        return _definition(self.id, version or self.version)


class AgentVersion(models.Model):
    """Never changed once stored, except that it can be encrypted with another key."""

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="versions", db_index=False)
    number = models.PositiveIntegerField()
    # JSON. As text, since PostgreSQL would reorder the properties of its schemas.
    spec = models.TextField(editable=False)
    bundle = models.CharField(max_length=64)
    digest = models.CharField(max_length=64, db_index=True)
    trusted = models.BooleanField(help_text="Uploaded by an admin, so it may be privileged.")
    uploader = models.ForeignKey(
        User, models.SET_NULL, null=True, related_name="+", help_text="Whose secrets it may use."
    )
    key_id = models.CharField(
        max_length=16,
        null=True,
        editable=False,
        db_index=True,
        help_text="The key that encrypts `spec` and the bundle. Empty if they hold no secret, and "
        "null if they were stored before encryption and have not been examined yet.",
    )
    warnings = models.JSONField(default=list)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "number"], name="one_per_number")]

    def __str__(self) -> str:
        return f"version {self.number}"

    def decrypt(self, stored: bytes) -> bytes:
        """Returns the plaintext of its `spec` or its bundle."""
        return encryption.decrypt(stored, self.key_id) if self.key_id else stored


@lru_cache(maxsize=512)
def _definition(agent_id: str, number: int) -> Definition:
    row = AgentVersion.objects.get(agent_id=agent_id, number=number)
    spec = AgentSpec.model_validate_json(row.decrypt(row.spec.encode()))
    return Definition(spec, row.trusted, row.bundle, row.warnings, row.uploader_id)

"""The ledger of model calls, and the limits that an admin sets on users."""

from dataclasses import dataclass, field

from django.contrib.auth.models import User
from django.db import models
from django.utils import timezone

from omnigent.core.ids import new_id
from sessions_app.models.sessions import Session


@dataclass(frozen=True)
class TokenUsage:
    """What one model call used, before it is stored as a `Usage` row.

    `input_tokens` includes the cached ones. `cost_usd` is None for a model with no price.
    """

    provider: str
    model: str
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float | None = None
    server_pays: bool = field(default=False, compare=False)
    estimated: bool = False  # In whole or in part, because the provider did not count it.


class Usage(models.Model):
    """One model call. The row outlives its session and its user, unless it was imported."""

    class Purpose(models.TextChoices):
        TURN = "turn"
        SUMMARY = "summary"
        POLICY = "policy"
        PROVIDER_TEST = "provider_test"
        IMPORT = "import"  # Another program made it, so no cap counts it.

    id = models.CharField(primary_key=True, max_length=32, default=new_id, editable=False)
    # No constraint, because PostgreSQL would lock the user's row for each call.
    user = models.ForeignKey(
        User, models.SET_NULL, null=True, related_name="+", db_index=False, db_constraint=False
    )
    deleted_username = models.CharField(max_length=150, blank=True, default="")
    purpose = models.CharField(max_length=16, choices=Purpose, default=Purpose.TURN.value)
    server_pays = models.BooleanField(default=False, help_text="False on a user's own key.")
    estimated = models.BooleanField(default=False, help_text="Interrupted before it was counted.")
    # Empty once the tree is deleted, and for a call that no session's totals include.
    root = models.ForeignKey(Session, models.SET_NULL, null=True, related_name="tree_model_calls")
    session = models.ForeignKey(
        Session, models.DO_NOTHING, null=True, related_name="model_calls", db_constraint=False
    )
    response_id = models.CharField(max_length=200)
    source_key = models.CharField(max_length=32, null=True, blank=True, help_text="If imported.")
    agent_name = models.CharField(max_length=200)
    provider = models.TextField()
    model = models.TextField()
    input_tokens = models.PositiveBigIntegerField(default=0, help_text="Cached ones included.")
    output_tokens = models.PositiveBigIntegerField(default=0)
    cache_read_tokens = models.PositiveBigIntegerField(default=0)
    cache_write_tokens = models.PositiveBigIntegerField(default=0)
    cost_usd = models.FloatField(null=True, blank=True, help_text="Empty: the price is unknown.")
    started_at = models.DateTimeField()
    finished_at = models.DateTimeField(default=timezone.now)

    class Meta:
        verbose_name_plural = "usage"
        constraints = [
            models.UniqueConstraint(
                fields=["source_key"],
                condition=models.Q(source_key__isnull=False),
                name="imported_once",
            )
        ]
        indexes = [  # They hold all that a cap's sum reads.
            models.Index(
                fields=["user", "finished_at", "purpose", "cost_usd"], name="spending_by_user"
            ),
            models.Index(
                fields=["finished_at", "server_pays", "cost_usd"], name="spending_by_time"
            ),
        ]

    def __str__(self) -> str:
        return self.model


class UsageLimits(models.Model):
    """An empty field means no limit, or for one user, the default."""

    class Scope(models.TextChoices):
        USER = "user"
        DEFAULT = "default"  # For each user.
        SERVER = "server"  # For all users together.

    scope = models.CharField(max_length=7, choices=Scope)
    user = models.OneToOneField(User, models.CASCADE, null=True, related_name="+")
    max_cost_usd_per_day = models.FloatField(null=True)
    max_cost_usd_per_month = models.FloatField(null=True)
    max_storage_mb = models.FloatField(null=True)

    class Meta:
        verbose_name_plural = "usage limits"
        constraints = [
            models.UniqueConstraint(
                fields=["scope"], condition=models.Q(user=None), name="one_row_per_shared_scope"
            )
        ]

    def __str__(self) -> str:
        return str(self.user or self.scope)

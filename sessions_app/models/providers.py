"""Model providers, the calls that count against their rate limits, and users' secrets."""

from django.contrib.auth.models import User
from django.db import models
from django.utils import timezone

from omnigent.core import encryption
from omnigent.core.ids import new_id
from sessions_app.models.turns import Turn


class HoldsSecret(models.Model):
    """A row with one value that is encrypted at rest."""

    ciphertext = models.TextField(default="", editable=False)
    key_id = models.CharField(max_length=16, default="", editable=False)

    class Meta:
        abstract = True

    def decrypt(self) -> str:
        return self.ciphertext and encryption.decrypt_text(self.ciphertext, self.key_id)

    def encrypt(self, value: str) -> None:
        self.ciphertext = value and encryption.encrypt_text(value)
        self.key_id = value and encryption.current_key_id()


class Secret(HoldsSecret):
    owner = models.ForeignKey(User, models.CASCADE, related_name="+", db_index=False)
    name = models.CharField(max_length=100)
    hosts = models.JSONField(default=list, help_text="Where it may be sent. Empty: anywhere.")
    updated_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["owner", "name"], name="one_secret_per_name")
        ]

    def __str__(self) -> str:
        return self.name


class Provider(HoldsSecret):
    """An address and a key for model calls, with its access, prices and rate limits."""

    class Api(models.TextChoices):
        RESPONSES = "responses", "OpenAI Responses"
        CHAT_COMPLETIONS = "chat_completions", "Chat Completions"
        ANTHROPIC = "anthropic", "Anthropic Messages"

    LIMITS = ("max_concurrency", "requests_per_minute", "tokens_per_minute")

    id = models.CharField(primary_key=True, max_length=32, default=new_id, editable=False)
    owner = models.ForeignKey(
        User, models.CASCADE, null=True, related_name="+", help_text="Empty: the server's."
    )
    name = models.TextField()
    slug = models.TextField(db_index=True, help_text="The same for every spelling of the name.")
    from_environment = models.BooleanField(
        default=False, help_text="Its address and key are in environment variables."
    )
    api = models.CharField(max_length=16, choices=Api, null=True)
    base_url = models.TextField(null=True, help_text="Empty: the vendor's own.")
    default_model = models.CharField(max_length=200, null=True)
    prices = models.JSONField(default=dict, help_text="By model, or * for any other.")

    restricted = models.BooleanField(default=False, help_text="To admins and `allowed_users`.")
    allowed_users = models.ManyToManyField(User, related_name="+")

    max_concurrency = models.PositiveIntegerField(null=True)
    requests_per_minute = models.PositiveIntegerField(null=True)
    tokens_per_minute = models.PositiveIntegerField(null=True)
    paused_until = models.DateTimeField(null=True, help_text="From a 429's Retry-After.")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["owner", "slug"], name="one_private_provider_per_name"),
            models.UniqueConstraint(
                fields=["slug"], condition=models.Q(owner=None), name="one_server_provider_per_name"
            ),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def is_paused(self) -> bool:
        return self.paused_until is not None and self.paused_until > timezone.now()

    @property
    def is_limited(self) -> bool:
        return self.is_paused or any(getattr(self, limit) for limit in self.LIMITS)


class RateLimitTicket(models.Model):
    """One model call's place in a provider's queue, and then its share of the limits.

    It has no foreign key constraints, so that writing one locks no row of a tree.
    """

    class State(models.TextChoices):
        WAITING = "waiting"
        GRANTED = "granted"  # It may start, and its turn is being resumed.
        STARTED = "started"
        FINISHED = "finished"  # It still counts against the limits per minute.

    provider_id = models.CharField(max_length=32)
    turn = models.ForeignKey(
        Turn, models.DO_NOTHING, null=True, related_name="+", db_constraint=False
    )
    fence = models.PositiveIntegerField(default=0, help_text="Of the claim that last asked.")
    user_id = models.BigIntegerField(default=0, help_text="0 for the server's own calls.")
    root_id = models.CharField(max_length=32, default="", db_index=True)
    holds_thread = models.BooleanField(default=False, help_text="Its caller cannot be parked.")
    tokens = models.PositiveBigIntegerField(help_text="An estimate, until the call has finished.")
    state = models.CharField(max_length=8, choices=State, default=State.WAITING)
    updated_at = models.DateTimeField(help_text="When it entered its state, or last asked.")
    counts_until = models.DateTimeField(null=True, help_text="Set when the call starts.")

    class Meta:
        indexes = [models.Index(fields=["provider_id", "state"])]

    def __str__(self) -> str:
        return f"ticket {self.pk}"

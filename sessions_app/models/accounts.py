"""Secrets that stand for a user, and guesses at them."""

from django.contrib.auth.models import User
from django.db import models
from django.utils import timezone


class Token(models.Model):
    """Only the secret's hash is kept."""

    class Kind(models.TextChoices):
        API = "api"
        LOGIN = "login"  # A link that works once.

    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    kind = models.CharField(max_length=8, choices=Kind, default=Kind.API)
    name = models.CharField(max_length=100, blank=True)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created_at = models.DateTimeField(default=timezone.now)
    used_at = models.DateTimeField(null=True, blank=True, help_text="To within an hour.")

    def __str__(self) -> str:
        return self.name or f"token {self.pk}"


class LoginAttempt(models.Model):
    """A password that is being checked, or was wrong."""

    name = models.CharField(max_length=64, db_index=True, help_text="Hashed: it may be a password.")
    address = models.CharField(max_length=64, db_index=True)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return f"from {self.address}"

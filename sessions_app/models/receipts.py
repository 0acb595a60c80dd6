"""Proof that a request with an Idempotency-Key has taken effect."""

from datetime import timedelta

from django.contrib.auth.models import User
from django.db import models
from django.utils import timezone


class Receipt(models.Model):
    KEPT = timedelta(hours=24)

    user = models.ForeignKey(User, models.CASCADE, related_name="+", db_index=False)
    key = models.CharField(max_length=255)
    digest = models.CharField(max_length=64, help_text="Of the request's path, query and body.")
    status = models.PositiveSmallIntegerField(null=True, help_text="Null until it is answered.")
    answer = models.BinaryField(default=b"")
    created_at = models.DateTimeField(default=timezone.now, db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "key"], name="one_receipt_per_key")]

    def __str__(self) -> str:
        return self.key

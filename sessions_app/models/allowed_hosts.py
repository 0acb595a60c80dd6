"""The hosts that users who are not admins may name in their agents' egress rules."""

from django.db import models
from django.utils import timezone


class AllowedHost(models.Model):
    host = models.CharField(primary_key=True, max_length=255, help_text="May have *. or a port.")
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.host

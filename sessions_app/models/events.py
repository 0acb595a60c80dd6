"""What a stream replays."""

from django.db import models
from django.utils import timezone

from sessions_app.models.sessions import Session


class Event(models.Model):
    """Numbered without gaps per tree. It refers to an item and does not copy it."""

    root = models.ForeignKey(Session, models.CASCADE, related_name="+", db_index=False)
    number = models.PositiveBigIntegerField()
    session_id = models.CharField(max_length=32)
    type = models.CharField(max_length=64)
    data = models.JSONField()
    item_seq = models.BigIntegerField(null=True, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["root", "number"], name="one_event_per_number")
        ]

    def __str__(self) -> str:
        return f"{self.number} {self.type}"

"""Access to a tree for someone who does not own it."""

from django.contrib.auth.models import User
from django.db import models

from sessions_app.models.sessions import Session


class Share(models.Model):
    root = models.ForeignKey(Session, models.CASCADE, related_name="shares", db_index=False)
    user = models.ForeignKey(
        User,
        models.CASCADE,
        null=True,
        blank=True,
        related_name="shares",
        help_text="Empty: every user who has the session's address.",
    )
    level = models.PositiveSmallIntegerField(choices={1: "read", 2: "edit", 3: "manage"})

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["root", "user"], name="one_share_per_user"),
            models.UniqueConstraint(
                fields=["root"], condition=models.Q(user=None), name="one_public_share"
            ),
            models.CheckConstraint(
                condition=models.Q(level=1) | models.Q(level__in=(2, 3), user__isnull=False),
                name="public_only_reads",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.root_id} at level {self.level}"

"""How far a user has read a session."""

from django.contrib.auth.models import User
from django.db import models

from sessions_app.models.sessions import Session


class ReadMark(models.Model):
    user = models.ForeignKey(User, models.CASCADE, related_name="+", db_index=False)
    root = models.ForeignKey(
        Session, models.CASCADE, null=True, related_name="+", help_text="Empty: every session."
    )
    read_until = models.DateTimeField(help_text="Compared with the session's `updated_at`.")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["user", "root"], name="one_read_mark_per_session"),
            models.UniqueConstraint(
                fields=["user"], condition=models.Q(root=None), name="one_read_mark_for_all"
            ),
        ]

    def __str__(self) -> str:
        return f"read mark {self.pk}"

"""A message that a session has asked to be sent later."""

from django.db import models

from omnigent.core.ids import new_id
from sessions_app.models.sessions import Session


class Timer(models.Model):
    id = models.CharField(primary_key=True, max_length=32, default=new_id, editable=False)
    session = models.ForeignKey(Session, models.CASCADE, related_name="timers")
    due_at = models.DateTimeField(db_index=True)
    every = models.DurationField(null=True, blank=True, help_text="Empty: it fires once.")
    note = models.TextField(blank=True)

    def __str__(self) -> str:
        return self.id

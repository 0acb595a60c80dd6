"""A reviewer's note on a range of a file."""

from django.db import models
from django.utils import timezone

from omnigent.core.ids import new_id
from sessions_app.models.sessions import Session


class Comment(models.Model):
    class Status(models.TextChoices):
        DRAFT = "draft"
        ADDRESSED = "addressed"

    id = models.CharField(primary_key=True, max_length=32, default=new_id, editable=False)
    session = models.ForeignKey(Session, models.CASCADE, related_name="comments")
    path = models.TextField()
    body = models.TextField()
    start_index = models.PositiveBigIntegerField(help_text="In characters, from 0.")
    end_index = models.PositiveBigIntegerField()
    anchor_content = models.TextField(null=True, blank=True, help_text="The text in that range.")
    content_id = models.CharField(
        max_length=40, null=True, blank=True, help_text="The file as it was, in the snapshots."
    )
    status = models.CharField(max_length=9, choices=Status, default=Status.DRAFT)
    created_by = models.CharField(max_length=150)
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"{self.path}:{self.start_index}"

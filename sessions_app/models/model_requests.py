"""The record of one request to a model's provider."""

from django.db import models

from omnigent.core.fields import QuickJSONField
from omnigent.core.ids import new_id
from sessions_app.models.sessions import Session


class ModelRequest(models.Model):
    """One attempt at a model call. `sessions_app.observability.model_requests` packs its body."""

    class Purpose(models.TextChoices):
        TURN = "turn"
        SUMMARY = "summary"

    class Status(models.TextChoices):
        COMPLETED = "completed"
        FAILED = "failed"
        INTERRUPTED = "interrupted"

    seq = models.BigAutoField(primary_key=True)
    id = models.CharField(max_length=32, unique=True, default=new_id, editable=False)
    session = models.ForeignKey(
        Session, models.CASCADE, related_name="model_requests", db_index=False
    )
    response_id = models.CharField(max_length=200)
    purpose = models.CharField(max_length=16, choices=Purpose)
    provider = models.TextField()
    model = models.TextField()
    path = models.CharField(max_length=32)
    status = models.CharField(max_length=16, choices=Status)
    provider_request_id = models.TextField(blank=True)
    error = models.JSONField(null=True, blank=True)
    started_at = models.DateTimeField()
    finished_at = models.DateTimeField()
    outline = QuickJSONField(help_text="Each field of the body, with the digests of its parts.")
    parts = QuickJSONField(help_text="By digest, the JSON that the previous request lacked.")

    class Meta:
        indexes = [models.Index(fields=["session", "seq"])]

    def __str__(self) -> str:
        return f"request {self.id} to {self.model}"

    @property
    def seconds(self) -> float:
        return (self.finished_at - self.started_at).total_seconds()

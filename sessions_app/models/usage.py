"""The record of one model call."""

from django.db import models
from django.utils import timezone

from omnigent.core.ids import new_id
from sessions_app.models.sessions import Session


class Usage(models.Model):
    id = models.CharField(primary_key=True, max_length=32, default=new_id, editable=False)
    # Deleting a child does not undo what its tree spent.
    root = models.ForeignKey(Session, models.CASCADE, related_name="tree_model_calls")
    session = models.ForeignKey(
        Session, models.DO_NOTHING, related_name="model_calls", db_constraint=False
    )
    response_id = models.CharField(max_length=200)
    source_key = models.CharField(max_length=32, null=True, blank=True, help_text="If imported.")
    agent_name = models.CharField(max_length=200)
    provider = models.TextField()
    model = models.TextField()
    input_tokens = models.PositiveBigIntegerField(default=0, help_text="Cached ones included.")
    output_tokens = models.PositiveBigIntegerField(default=0)
    cache_read_tokens = models.PositiveBigIntegerField(default=0)
    cache_write_tokens = models.PositiveBigIntegerField(default=0)
    cost_usd = models.FloatField(null=True, blank=True, help_text="Empty: the price is unknown.")
    started_at = models.DateTimeField()
    finished_at = models.DateTimeField(default=timezone.now)

    class Meta:
        verbose_name_plural = "usage"
        constraints = [
            models.UniqueConstraint(
                fields=["source_key"],
                condition=models.Q(source_key__isnull=False),
                name="imported_once",
            )
        ]

    def __str__(self) -> str:
        return self.model

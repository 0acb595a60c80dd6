"""The running totals behind the metrics."""

from django.db import models


class Tally(models.Model):
    """Every process adds to the same rows, so any of them can report for all."""

    metric = models.CharField(max_length=64)
    label = models.CharField(max_length=64, blank=True)
    value = models.FloatField(default=0)

    class Meta:
        verbose_name_plural = "tallies"
        constraints = [models.UniqueConstraint(fields=["metric", "label"], name="one_per_label")]

    def __str__(self) -> str:
        return f"{self.metric} {self.label}"

"""A process that runs turns."""

from datetime import datetime

from django.db import models
from django.utils import timezone

from omnigent.core.prepared import prepared


class Runner(models.Model):
    id = models.CharField(primary_key=True, max_length=200)
    # Not null and with no default in the database, so a runner of the first release, which does
    # not know this column, cannot report itself as online after an upgrade.
    version = models.CharField(max_length=32, default="")
    hostname = models.CharField(max_length=255)
    harnesses = models.JSONField(default=list)
    load = models.PositiveIntegerField(
        default=0, help_text="Turns running or waiting, when last heard."
    )
    started_at = models.DateTimeField(default=timezone.now)
    online_until = models.DateTimeField()

    def __str__(self) -> str:
        return self.id

    @classmethod
    def live(cls) -> models.QuerySet["Runner"]:
        return cls.objects.filter(online_until__gt=timezone.now())

    @staticmethod
    def loads() -> dict[str, int]:
        """Of the live runners."""
        return dict(_loads(timezone.now()))

    @classmethod
    def is_live(cls, runner_id: str | None) -> bool:
        return runner_id is not None and runner_id in cls.loads()


@prepared
def _loads(now: datetime) -> models.QuerySet[Runner, tuple[str, int]]:
    return Runner.objects.filter(online_until__gt=now).values_list("id", "load")

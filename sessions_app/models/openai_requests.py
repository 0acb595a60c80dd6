"""What OpenAI's API must remember about the request that started a run."""

from django.db import models

from sessions_app.models.dispatches import Dispatch


class OpenAiRequest(models.Model):
    run = models.OneToOneField(Dispatch, models.CASCADE, primary_key=True, related_name="+")
    digest = models.CharField(
        max_length=64, null=True, help_text="Set while a retry of the request may still come."
    )
    attempt = models.PositiveIntegerField(default=0, help_text="The client's count of retries.")
    parameters = models.JSONField(default=dict, help_text="Those that a response repeats.")
    system_text = models.TextField(blank=True, help_text="It also applies to later responses.")

    class Meta:
        indexes = [
            models.Index(
                fields=["digest"], condition=models.Q(digest__isnull=False), name="unanswered"
            )
        ]

    def __str__(self) -> str:
        return self.run_id

"""How a piece of work ended."""

from django.db import models


class Outcome(models.TextChoices):
    """Of a turn, of a task, and of a session's latest piece of work."""

    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    DENIED = "denied"  # By a policy, or by a person who was asked for approval.
    OVER_BUDGET = "over_budget"

"""Something that a session has received and that no turn has taken yet."""

from typing import Literal, TypedDict

from django.db import models

from sessions_app.models.calls import Call
from sessions_app.models.dispatches import Dispatch
from sessions_app.models.items import Item
from sessions_app.models.sessions import Session


class _Loose(TypedDict):
    null: Literal[True]
    blank: bool
    related_name: str
    db_index: bool
    db_constraint: bool


# The row is short-lived, so its references need neither an index nor a constraint.
_LOOSE = _Loose(null=True, blank=True, related_name="+", db_index=False, db_constraint=False)


class PendingInput(models.Model):
    """`sessions_app.lifecycle.inputs.RULES` says what each kind does."""

    class Kind(models.TextChoices):
        MESSAGE = "message"  # From a person or an API client.
        STEER = "steer"  # The same, for the turn that is running.
        NUDGE = "nudge"  # From the session's environment.
        INSTRUCTION = "instruction"  # From the parent, or the input of a run.
        RESULT = "result"  # Of a child.
        QUESTION = "question"  # Of a child.
        KNOWN_RESULT = "known_result"  # Already read from the inbox, or cancelled by the session.
        REMINDER = "reminder"  # The server asks for a valid answer.
        RETRY = "retry"
        TIMER = "timer"
        COMPACT = "compact"
        CARRIED_OVER = "carried_over"  # A result or a question that no longer starts a turn.

    id = models.BigAutoField(primary_key=True)
    session = models.ForeignKey(Session, models.CASCADE, related_name="pending_inputs")
    kind = models.CharField(max_length=16, choices=Kind)
    sender = models.CharField(
        max_length=150, blank=True, help_text="A user's name, or the id of a session or a timer."
    )
    task = models.ForeignKey(
        Dispatch, models.DO_NOTHING, help_text="The session's task that it is for.", **_LOOSE
    )
    reply_to = models.ForeignKey(
        Dispatch, models.DO_NOTHING, help_text="The child's task that it comes from.", **_LOOSE
    )
    question = models.ForeignKey(
        Call, models.DO_NOTHING, help_text="The child's call that waits for an answer.", **_LOOSE
    )
    item = models.ForeignKey(
        Item, models.DO_NOTHING, help_text="Its message in the transcript.", **_LOOSE
    )
    client_tools = models.JSONField(default=list, blank=True)
    model_override = models.CharField(max_length=200, null=True, blank=True)

    def __str__(self) -> str:
        return f"{self.kind} for {self.session_id}"

    @property
    def awaits_policies(self) -> bool:
        """A child's text enters the transcript only after the `tool_result` policies saw it."""
        return self.reply_to_id is not None and self.item_id is None

    @property
    def subject(self) -> str:
        """What the policies' ruling on a child's text is stored under."""
        return str(self.question_id or self.reply_to_id)

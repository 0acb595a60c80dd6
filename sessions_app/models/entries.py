"""The entries of an environment's record. They outlive the session that wrote them."""

from django.contrib.auth.models import User
from django.db import models
from django.utils import timezone

from omnigent.core.ids import new_id
from sessions_app.models.elicitations import Elicitation
from sessions_app.models.environments import AgentRecord, Environment


class Entry(models.Model):
    id = models.CharField(primary_key=True, max_length=32, default=new_id, editable=False)
    title = models.TextField()
    detail = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.title


class Signed(Entry):
    created_by = models.CharField(max_length=150)
    session_id = models.CharField(max_length=32, null=True, blank=True)
    agent = models.TextField(null=True, blank=True, help_text="The sub-agent that wrote it.")

    class Meta:
        abstract = True


class Todo(Signed):
    environment = models.ForeignKey(Environment, models.CASCADE, related_name="todos")
    assignee = models.TextField(null=True, blank=True)
    dispatcher_id = models.CharField(max_length=32, null=True, blank=True)
    active_at = models.DateTimeField(
        null=True, blank=True, db_index=True, help_text="The assignee's last known sign of life."
    )
    lapsed = models.TextField(null=True, blank=True, help_text="The assignee that went silent.")
    report = models.JSONField(null=True, blank=True)
    closed_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        verbose_name = "to-do"


class Work(Signed):
    environment = models.ForeignKey(Environment, models.CASCADE, related_name="work")
    todo = models.ForeignKey(Todo, models.CASCADE, null=True, blank=True, related_name="work")
    ended_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        verbose_name_plural = "work"
        constraints = [
            models.UniqueConstraint(
                fields=["todo"], condition=models.Q(ended_at=None), name="one_open_work_per_todo"
            )
        ]


class Fact(Signed):
    environment = models.ForeignKey(Environment, models.CASCADE, related_name="facts")


class Rule(Signed):
    """A rule that applies in all the environments of its owner."""

    owner = models.ForeignKey(User, models.CASCADE, related_name="+")


class Report(Signed):
    environment = models.ForeignKey(Environment, models.CASCADE, related_name="reports")
    subagent_id = models.CharField(max_length=32, null=True, blank=True, db_index=True)


class Question(Signed):
    """A question in an environment. It is answered through its elicitation."""

    environment = models.ForeignKey(Environment, models.CASCADE, related_name="questions")
    elicitation = models.OneToOneField(Elicitation, models.CASCADE, related_name="question")
    subject = models.CharField(max_length=300)
    options = models.JSONField(default=list, blank=True)
    takeover = models.BooleanField(default=False, help_text="Its first option is a claim.")
    answer = models.TextField(null=True, blank=True)
    reason = models.TextField(blank=True, help_text="Why an agent answered it itself.")
    closed_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["environment", "subject", "takeover"],
                condition=models.Q(closed_at=None),
                name="one_open_question_per_subject",
            )
        ]


class Nudge(Entry):
    """A message for a session, stored first because that session's tree is not locked."""

    record = models.ForeignKey(AgentRecord, models.CASCADE, related_name="nudges")
    environment = models.ForeignKey(Environment, models.CASCADE, related_name="nudges")
    delivered_at = models.DateTimeField(null=True, blank=True, db_index=True)


class Notice(Entry):
    environment = models.ForeignKey(Environment, models.CASCADE, related_name="notices")
    session_id = models.CharField(max_length=32, null=True, blank=True)
    item_id = models.CharField(
        max_length=32, null=True, blank=True, unique=True, help_text="The message that it is about."
    )
    dismissed_at = models.DateTimeField(null=True, blank=True)

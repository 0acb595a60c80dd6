"""Store pending input as rows, and the outcomes of calls, turns, tasks and sessions."""

import django.db.models.deletion
from django.db import migrations, models

from sessions_app.migrations._0002_rows import convert_rows

CALL_OUTCOMES = [
    ("completed", "Completed"),
    ("failed", "Failed"),
    ("denied", "Denied"),
    ("cancelled", "Cancelled"),
    ("unknown", "Unknown"),
]
OUTCOMES = [
    ("completed", "Completed"),
    ("failed", "Failed"),
    ("cancelled", "Cancelled"),
    ("denied", "Denied"),
    ("over_budget", "Over Budget"),
]


class Migration(migrations.Migration):
    dependencies = [("sessions_app", "0001_initial")]

    operations = [
        migrations.AddField(
            model_name="call",
            name="idempotent",
            field=models.BooleanField(default=False, help_text="It runs again after a crash."),
        ),
        migrations.AddField(
            model_name="call",
            name="outcome",
            field=models.CharField(
                blank=True,
                choices=CALL_OUTCOMES,
                help_text="An open call has one only while its output waits for the policies.",
                max_length=9,
                null=True,
            ),
        ),
        migrations.AddField(
            model_name="item",
            name="outcome",
            field=models.CharField(
                blank=True,
                choices=CALL_OUTCOMES,
                help_text="Of a call, or `denied` on a policy's denial.",
                max_length=9,
                null=True,
            ),
        ),
        migrations.CreateModel(
            name="PendingInput",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("message", "Message"),
                            ("steer", "Steer"),
                            ("nudge", "Nudge"),
                            ("instruction", "Instruction"),
                            ("result", "Result"),
                            ("question", "Question"),
                            ("known_result", "Known Result"),
                            ("reminder", "Reminder"),
                            ("retry", "Retry"),
                            ("timer", "Timer"),
                            ("compact", "Compact"),
                            ("carried_over", "Carried Over"),
                        ],
                        max_length=16,
                    ),
                ),
                (
                    "sender",
                    models.CharField(
                        blank=True,
                        help_text="A user's name, or the id of a session or a timer.",
                        max_length=150,
                    ),
                ),
                ("client_tools", models.JSONField(blank=True, default=list)),
                ("model_override", models.CharField(blank=True, max_length=200, null=True)),
            ],
        ),
        migrations.AddField(
            model_name="dispatch",
            name="cancelling",
            field=models.BooleanField(default=False, help_text="A stop has yet to settle it."),
        ),
        migrations.AddField(
            model_name="dispatch",
            name="note",
            field=models.TextField(
                blank=True, help_text="Goes with a result that must stay valid JSON."
            ),
        ),
        migrations.AddField(
            model_name="dispatch",
            name="outcome",
            field=models.CharField(blank=True, choices=OUTCOMES, max_length=12, null=True),
        ),
        migrations.AddField(
            model_name="dispatch",
            name="retry_of",
            field=models.ForeignKey(
                blank=True,
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="sessions_app.dispatch",
            ),
        ),
        migrations.AddField(
            model_name="item",
            name="cause",
            field=models.CharField(
                blank=True,
                choices=[
                    ("interrupt", "Interrupt"),
                    ("timer", "Timer"),
                    ("nudge", "Nudge"),
                    ("reminder", "Reminder"),
                ],
                max_length=16,
                null=True,
            ),
        ),
        migrations.AddField(
            model_name="runner", name="version", field=models.CharField(default="", max_length=32)
        ),
        migrations.AddField(
            model_name="session", name="last_error", field=models.JSONField(blank=True, null=True)
        ),
        migrations.AddField(
            model_name="session",
            name="last_outcome",
            field=models.CharField(blank=True, choices=OUTCOMES, max_length=12, null=True),
        ),
        migrations.AddField(
            model_name="session",
            name="outcome",
            field=models.CharField(
                blank=True,
                choices=OUTCOMES,
                help_text="Empty while it works.",
                max_length=12,
                null=True,
            ),
        ),
        migrations.AddField(
            model_name="session",
            name="stopping",
            field=models.BooleanField(default=False, help_text="A stop has yet to reach it."),
        ),
        migrations.AddField(
            model_name="turn",
            name="error",
            field=models.JSONField(
                blank=True,
                help_text="Why it failed, is paused, or added nothing to `task`.",
                null=True,
            ),
        ),
        migrations.AddField(
            model_name="turn",
            name="outcome",
            field=models.CharField(blank=True, choices=OUTCOMES, max_length=12, null=True),
        ),
        migrations.AddField(
            model_name="turn",
            name="result",
            field=models.TextField(
                blank=True, help_text="Its finished answer to `task`.", null=True
            ),
        ),
        migrations.AddField(
            model_name="turn",
            name="steers",
            field=models.PositiveIntegerField(default=0, help_text="Each raised `round` by one."),
        ),
        migrations.AddField(
            model_name="turn",
            name="task",
            field=models.ForeignKey(
                blank=True,
                db_constraint=False,
                db_index=False,
                help_text="The session's task, if this turn works on it.",
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="sessions_app.dispatch",
            ),
        ),
        migrations.AlterField(
            model_name="turn",
            name="state",
            field=models.CharField(
                choices=[
                    ("queued", "Queued"),
                    ("running", "Running"),
                    ("parked", "Parked"),
                    ("paused", "Paused"),
                    ("completed", "Completed"),
                    ("failed", "Failed"),
                    ("cancelled", "Cancelled"),
                ],
                default="queued",
                max_length=10,
            ),
        ),
        migrations.AddIndex(
            model_name="dispatch",
            index=models.Index(
                condition=models.Q(("cancelling", True)), fields=["parent"], name="cancelling"
            ),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(
                condition=models.Q(("stopping", True)),
                fields=["root", "-depth", "id"],
                name="stopping",
            ),
        ),
        migrations.AddField(
            model_name="pendinginput",
            name="item",
            field=models.ForeignKey(
                blank=True,
                db_constraint=False,
                db_index=False,
                help_text="Its message in the transcript.",
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="sessions_app.item",
            ),
        ),
        migrations.AddField(
            model_name="pendinginput",
            name="question",
            field=models.ForeignKey(
                blank=True,
                db_constraint=False,
                db_index=False,
                help_text="The child's call that waits for an answer.",
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="sessions_app.call",
            ),
        ),
        migrations.AddField(
            model_name="pendinginput",
            name="reply_to",
            field=models.ForeignKey(
                blank=True,
                db_constraint=False,
                db_index=False,
                help_text="The child's task that it comes from.",
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="sessions_app.dispatch",
            ),
        ),
        migrations.AddField(
            model_name="pendinginput",
            name="session",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="pending_inputs",
                to="sessions_app.session",
            ),
        ),
        migrations.AddField(
            model_name="pendinginput",
            name="task",
            field=models.ForeignKey(
                blank=True,
                db_constraint=False,
                db_index=False,
                help_text="The session's task that it is for.",
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="sessions_app.dispatch",
            ),
        ),
        migrations.RunPython(convert_rows),
        migrations.RemoveField(model_name="session", name="unscreened"),
        migrations.RemoveField(model_name="session", name="unseen"),
        migrations.RemoveField(model_name="timer", name="fired_round"),
        migrations.AddConstraint(
            model_name="dispatch",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(
                        ("outcome", None),
                        ("settled_at", None),
                        ("state__in", ("waiting", "running")),
                    ),
                    models.Q(
                        ("outcome__isnull", False),
                        ("settled_at__isnull", False),
                        ("state__in", ("completed", "failed", "cancelled")),
                    ),
                    _connector="OR",
                ),
                name="task_ends_with_outcome",
            ),
        ),
        migrations.AddConstraint(
            model_name="session",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("outcome", None), ("status__in", ("idle", "failed")), _connector="OR"
                ),
                name="no_outcome_while_at_work",
            ),
        ),
        migrations.AddConstraint(
            model_name="turn",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(
                        ("finished_at", None),
                        ("outcome", None),
                        ("state__in", ("queued", "running", "parked", "paused")),
                    ),
                    models.Q(
                        ("finished_at__isnull", False),
                        ("outcome__isnull", False),
                        ("state__in", ("completed", "failed", "cancelled")),
                    ),
                    _connector="OR",
                ),
                name="turn_ends_with_outcome",
            ),
        ),
        migrations.AddConstraint(
            model_name="call",
            constraint=models.CheckConstraint(
                condition=models.Q(state="done", finished_at__isnull=False, outcome__isnull=False)
                | (~models.Q(state="done") & models.Q(finished_at__isnull=True)),
                name="done_call_has_outcome",
            ),
        ),
    ]

"""Unread marks, and an index for the failures that Home lists."""

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models
from django.utils import timezone


def mark_everything_read(apps, schema_editor):
    """Otherwise every session from before the upgrade would show as unread."""
    ReadMark, now = apps.get_model("sessions_app", "ReadMark"), timezone.now()
    users = apps.get_model(settings.AUTH_USER_MODEL).objects.values_list("pk", flat=True)
    ReadMark.objects.bulk_create(ReadMark(user_id=key, read_until=now) for key in users)


class Migration(migrations.Migration):
    dependencies = [
        ("sessions_app", "0005_search_and_turn_phases"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="ReadMark",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "read_until",
                    models.DateTimeField(help_text="Compared with the session's `updated_at`."),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(
                condition=models.Q(("outcome", "failed")),
                fields=["owner", "depth", "outcome", "updated_at"],
                name="failed",
            ),
        ),
        migrations.AddField(
            model_name="readmark",
            name="root",
            field=models.ForeignKey(
                help_text="Empty: every session.",
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="sessions_app.session",
            ),
        ),
        migrations.AddField(
            model_name="readmark",
            name="user",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddConstraint(
            model_name="readmark",
            constraint=models.UniqueConstraint(
                fields=("user", "root"), name="one_read_mark_per_session"
            ),
        ),
        migrations.AddConstraint(
            model_name="readmark",
            constraint=models.UniqueConstraint(
                condition=models.Q(("root", None)), fields=("user",), name="one_read_mark_for_all"
            ),
        ),
        migrations.RunPython(mark_everything_read, migrations.RunPython.noop),
    ]

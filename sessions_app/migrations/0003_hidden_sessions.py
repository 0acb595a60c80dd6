"""Lets a session be hidden while it is deleted or copied."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("sessions_app", "0002_explicit_engine")]

    operations = [
        migrations.AddField(
            model_name="session",
            name="hidden",
            field=models.CharField(
                blank=True,
                choices=[("copying", "Copying"), ("deleted", "Deleted")],
                max_length=7,
                null=True,
            ),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(
                condition=models.Q(("hidden__isnull", False)),
                fields=["hidden", "root", "-depth", "id"],
                name="hidden",
            ),
        ),
    ]

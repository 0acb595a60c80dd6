from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("sessions_app", "0014_allowed_hosts")]

    operations = [
        migrations.AddField(
            model_name="dispatch",
            name="session_changes",
            field=models.JSONField(
                blank=True,
                help_text="The fields that a run sets on its session when it starts.",
                null=True,
            ),
        ),
        migrations.AddIndex(
            model_name="turn",
            index=models.Index(
                condition=models.Q(state="paused"), fields=["session"], name="turn_paused"
            ),
        ),
    ]

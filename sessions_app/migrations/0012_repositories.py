from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("sessions_app", "0011_automations"),
    ]

    operations = [
        migrations.AddField(
            model_name="comment",
            name="content_id",
            field=models.CharField(
                blank=True,
                help_text="The file as it was, in the snapshots.",
                max_length=40,
                null=True,
            ),
        ),
        migrations.AddField(
            model_name="session",
            name="repository",
            field=models.JSONField(
                blank=True, help_text="On a root: what its workspace was cloned from.", null=True
            ),
        ),
        migrations.AddField(
            model_name="turn",
            name="note",
            field=models.TextField(
                blank=True, help_text="What the server adds to `result`.", null=True
            ),
        ),
    ]

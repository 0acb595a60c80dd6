import django.db.models.deletion
from django.db import migrations, models

import omnigent.core.fields
import omnigent.core.ids


class Migration(migrations.Migration):
    dependencies = [
        ("sessions_app", "0007_providers_and_secrets"),
    ]

    operations = [
        migrations.CreateModel(
            name="ModelRequest",
            fields=[
                ("seq", models.BigAutoField(primary_key=True, serialize=False)),
                (
                    "id",
                    models.CharField(
                        default=omnigent.core.ids.new_id, editable=False, max_length=32, unique=True
                    ),
                ),
                ("response_id", models.CharField(max_length=200)),
                (
                    "purpose",
                    models.CharField(
                        choices=[("turn", "Turn"), ("summary", "Summary")], max_length=16
                    ),
                ),
                ("provider", models.TextField()),
                ("model", models.TextField()),
                ("path", models.CharField(max_length=32)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("completed", "Completed"),
                            ("failed", "Failed"),
                            ("interrupted", "Interrupted"),
                        ],
                        max_length=16,
                    ),
                ),
                ("provider_request_id", models.TextField(blank=True)),
                ("error", models.JSONField(blank=True, null=True)),
                ("started_at", models.DateTimeField()),
                ("finished_at", models.DateTimeField()),
                (
                    "outline",
                    omnigent.core.fields.QuickJSONField(
                        help_text="Each field of the body, with the digests of its parts."
                    ),
                ),
                (
                    "parts",
                    omnigent.core.fields.QuickJSONField(
                        help_text="By digest, the JSON that the previous request lacked."
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="model_requests",
                        to="sessions_app.session",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["session", "seq"], name="sessions_ap_session_92963f_idx")
                ],
            },
        ),
    ]

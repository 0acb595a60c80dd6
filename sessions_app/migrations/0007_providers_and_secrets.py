"""Adds providers, their rate limits, and secrets. The next start encrypts the stored agents."""

import django.db.models.deletion
import django.utils.timezone
import omnigent.core.ids
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("sessions_app", "0006_read_marks"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="agentversion",
            name="key_id",
            field=models.CharField(
                db_index=True,
                editable=False,
                help_text="The key that encrypts `spec` and the bundle. Empty if they hold no secret, and null if they were stored before encryption and have not been examined yet.",
                max_length=16,
                null=True,
            ),
        ),
        migrations.AddField(
            model_name="agentversion",
            name="uploader",
            field=models.ForeignKey(
                help_text="Whose secrets it may use.",
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.CreateModel(
            name="Provider",
            fields=[
                ("ciphertext", models.TextField(default="", editable=False)),
                ("key_id", models.CharField(default="", editable=False, max_length=16)),
                (
                    "id",
                    models.CharField(
                        default=omnigent.core.ids.new_id,
                        editable=False,
                        max_length=32,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("name", models.TextField()),
                (
                    "slug",
                    models.TextField(
                        db_index=True, help_text="The same for every spelling of the name."
                    ),
                ),
                (
                    "from_environment",
                    models.BooleanField(
                        default=False, help_text="Its address and key are in environment variables."
                    ),
                ),
                (
                    "api",
                    models.CharField(
                        choices=[
                            ("responses", "OpenAI Responses"),
                            ("chat_completions", "Chat Completions"),
                            ("anthropic", "Anthropic Messages"),
                        ],
                        max_length=16,
                        null=True,
                    ),
                ),
                ("base_url", models.TextField(help_text="Empty: the vendor's own.", null=True)),
                ("default_model", models.CharField(max_length=200, null=True)),
                (
                    "prices",
                    models.JSONField(default=dict, help_text="By model, or * for any other."),
                ),
                (
                    "restricted",
                    models.BooleanField(default=False, help_text="To admins and `allowed_users`."),
                ),
                ("max_concurrency", models.PositiveIntegerField(null=True)),
                ("requests_per_minute", models.PositiveIntegerField(null=True)),
                ("tokens_per_minute", models.PositiveIntegerField(null=True)),
                (
                    "paused_until",
                    models.DateTimeField(help_text="From a 429's Retry-After.", null=True),
                ),
                (
                    "allowed_users",
                    models.ManyToManyField(related_name="+", to=settings.AUTH_USER_MODEL),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        help_text="Empty: the server's.",
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("owner", "slug"), name="one_private_provider_per_name"
                    ),
                    models.UniqueConstraint(
                        condition=models.Q(("owner", None)),
                        fields=("slug",),
                        name="one_server_provider_per_name",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="RateLimitTicket",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("provider_id", models.CharField(max_length=32)),
                (
                    "fence",
                    models.PositiveIntegerField(
                        default=0, help_text="Of the claim that last asked."
                    ),
                ),
                (
                    "user_id",
                    models.BigIntegerField(default=0, help_text="0 for the server's own calls."),
                ),
                ("root_id", models.CharField(db_index=True, default="", max_length=32)),
                (
                    "holds_thread",
                    models.BooleanField(default=False, help_text="Its caller cannot be parked."),
                ),
                (
                    "tokens",
                    models.PositiveBigIntegerField(
                        help_text="An estimate, until the call has finished."
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("granted", "Granted"),
                            ("started", "Started"),
                            ("finished", "Finished"),
                        ],
                        default="waiting",
                        max_length=8,
                    ),
                ),
                (
                    "updated_at",
                    models.DateTimeField(help_text="When it entered its state, or last asked."),
                ),
                (
                    "counts_until",
                    models.DateTimeField(help_text="Set when the call starts.", null=True),
                ),
                (
                    "turn",
                    models.ForeignKey(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="sessions_app.turn",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        fields=["provider_id", "state"], name="sessions_ap_provide_6271fc_idx"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Secret",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("ciphertext", models.TextField(default="", editable=False)),
                ("key_id", models.CharField(default="", editable=False, max_length=16)),
                ("name", models.CharField(max_length=100)),
                (
                    "hosts",
                    models.JSONField(
                        default=list, help_text="Where it may be sent. Empty: anywhere."
                    ),
                ),
                ("updated_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "owner",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("owner", "name"), name="one_secret_per_name")
                ],
            },
        ),
    ]

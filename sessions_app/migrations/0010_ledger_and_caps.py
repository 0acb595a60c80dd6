"""Give each recorded model call its user, and add the limits that an admin sets."""

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models
from django.db.models import Case, OuterRef, Q, Subquery, Value, When


def fill_ledger(apps, schema_editor):
    """The old rows do not say whose key paid, so they count as the server's."""
    database = schema_editor.connection.alias
    roots = apps.get_model("sessions_app", "Session")._base_manager.filter(id=OuterRef("root"))
    is_imported = Q(source_key__isnull=False)
    apps.get_model("sessions_app", "Usage").objects.using(database).update(
        user=Subquery(roots.values("owner")),
        purpose=Case(When(is_imported, then=Value("import")), default=Value("turn")),
        server_pays=Case(When(is_imported | Q(provider="scripted"), then=False), default=True),
    )


class Migration(migrations.Migration):
    dependencies = [
        ("sessions_app", "0009_openai_requests"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="UsageLimits",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "scope",
                    models.CharField(
                        choices=[("user", "User"), ("default", "Default"), ("server", "Server")],
                        max_length=7,
                    ),
                ),
                ("max_cost_usd_per_day", models.FloatField(null=True)),
                ("max_cost_usd_per_month", models.FloatField(null=True)),
                ("max_storage_mb", models.FloatField(null=True)),
            ],
            options={
                "verbose_name_plural": "usage limits",
            },
        ),
        migrations.AddField(
            model_name="session",
            name="confined",
            field=models.BooleanField(
                blank=True,
                help_text="An editor added it, so it reaches no more than its parent.",
                null=True,
            ),
        ),
        migrations.AddField(
            model_name="usage",
            name="deleted_username",
            field=models.CharField(blank=True, default="", max_length=150),
        ),
        migrations.AddField(
            model_name="usage",
            name="estimated",
            field=models.BooleanField(
                default=False, help_text="Interrupted before it was counted."
            ),
        ),
        migrations.AddField(
            model_name="usage",
            name="purpose",
            field=models.CharField(
                choices=[
                    ("turn", "Turn"),
                    ("summary", "Summary"),
                    ("policy", "Policy"),
                    ("provider_test", "Provider Test"),
                    ("import", "Import"),
                ],
                default="turn",
                max_length=16,
            ),
        ),
        migrations.AddField(
            model_name="usage",
            name="server_pays",
            field=models.BooleanField(default=False, help_text="False on a user's own key."),
        ),
        migrations.AddField(
            model_name="usage",
            name="user",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AlterField(
            model_name="usage",
            name="root",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="tree_model_calls",
                to="sessions_app.session",
            ),
        ),
        migrations.AlterField(
            model_name="usage",
            name="session",
            field=models.ForeignKey(
                db_constraint=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="model_calls",
                to="sessions_app.session",
            ),
        ),
        migrations.AddIndex(
            model_name="usage",
            index=models.Index(
                fields=["user", "finished_at", "purpose", "cost_usd"], name="spending_by_user"
            ),
        ),
        migrations.AddIndex(
            model_name="usage",
            index=models.Index(
                fields=["finished_at", "server_pays", "cost_usd"], name="spending_by_time"
            ),
        ),
        migrations.AddField(
            model_name="usagelimits",
            name="user",
            field=models.OneToOneField(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddConstraint(
            model_name="usagelimits",
            constraint=models.UniqueConstraint(
                condition=models.Q(("user", None)),
                fields=("scope",),
                name="one_row_per_shared_scope",
            ),
        ),
        migrations.RunPython(fill_ledger, migrations.RunPython.noop),
    ]

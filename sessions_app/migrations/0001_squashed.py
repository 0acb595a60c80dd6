"""Create the tables of an empty database whole, which is seconds faster than altering them.

A database that already has some of these migrations gets the others one by one. To include a later
one, add it to `REPLACED`, and have it follow the previous entry in its number and `dependencies`:
`makemigrations` points it at this file instead. Its `RunPython` and `RunSQL` steps do not run
here, so list below any that an empty database needs.
"""

from importlib import import_module

from django.db import migrations

REPLACED = [
    "0001_initial",
    "0002_explicit_engine",
    "0003_hidden_sessions",
    "0004_runs",
    "0005_search_and_turn_phases",
    "0006_read_marks",
    "0007_providers_and_secrets",
    "0008_model_requests",
    "0009_openai_requests",
    "0010_ledger_and_caps",
    "0011_automations",
    "0012_repositories",
    "0013_traceparent",
    "0014_allowed_hosts",
    "0015_queued_runs_and_paused_turns",
]

first, *later = (import_module(f"sessions_app.migrations.{name}") for name in REPLACED)
search = import_module("sessions_app.migrations.0005_search_and_turn_phases")
changes = [step for module in later for step in module.Migration.operations]


class Migration(migrations.Migration):
    initial = True
    replaces = [("sessions_app", name) for name in REPLACED]
    dependencies = first.Migration.dependencies
    operations = [first.CreateTogether([*first.Migration.steps, *changes]), search.create_index]

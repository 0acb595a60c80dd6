"""A script: stores calls in the first release's schema, migrates, and prints their outcomes.

Its input is a JSON list of outputs, each with how its approval ended, or null.
"""

import json
import sys
from datetime import timedelta

import django
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone

FIRST = [("sessions_app", "0001_initial")]


def store(apps, outputs):
    def create(model, **fields):
        return apps.get_model("sessions_app", model).objects.create(**fields)

    owner = apps.get_model("auth", "User").objects.create(username="ann")
    agent = create("Agent", name="old")
    session = create("Session", id="s", root_id="s", owner=owner, agent=agent)
    now = timezone.now()
    turn = create("Turn", session=session, round=1, agent_version=1)
    for number, (output, verdict) in enumerate(outputs):
        at = now + timedelta(seconds=number)
        call = create("Call", turn=turn, call_id="same", state="done", finished_at=at)
        data = {"call_id": "same", "output": output}
        place = {"session": session, "round": 1, "response_id": turn.id}
        create("Item", type="function_call_output", data=data, created_at=at, **place)
        if verdict:
            asked = {"kind": "approval", "state": verdict, "expires_at": at, "resolved_at": at}
            create("Elicitation", session=session, turn=turn, call=call, audience={}, **asked)
    create("Call", turn=turn, name="screened", guarded=True, output="Error: no")
    create("Call", turn=turn, name="waiting", state="waiting")


def main():
    django.setup()
    from sessions_app.models import Call, Item

    executor = MigrationExecutor(connection)
    executor.loader = MigrationLoader(connection, replace_migrations=False)
    store(executor.migrate(FIRST).apps, json.load(sys.stdin))
    call_command("migrate", verbosity=0)
    done = Call.objects.filter(state="done").order_by("finished_at")
    found = {
        "items": list(Item.objects.order_by("seq").values_list("outcome", flat=True)),
        "done": list(done.values_list("outcome", flat=True)),
        "open": dict(Call.objects.exclude(state="done").values_list("name", "outcome")),
    }
    json.dump(found, sys.stdout)


if __name__ == "__main__":
    main()

import itertools
import re
from datetime import timedelta

import pytest
from django.contrib import admin
from django.contrib.auth.models import User
from django.db import connection, models
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from django.utils import timezone

from omnigent.core.ids import new_id
from sessions_app.api import session_list
from sessions_app.models import Agent, AgentVersion, Call, Dispatch, Session, Share, Turn

pytestmark = pytest.mark.django_db
numbers = itertools.count(1)
SPEC = '{"name": "a", "executor": {"harness": "scripted"}}'


def make(model, whole=True, **given):
    """A row of any model. If `whole`, each of its relations leads to a row of its own."""
    if model is Dispatch:  # Only a run may lack them.
        given |= {"parent": make(Session, whole=False), "call": make(Call, whole=False)}
    row = model(**given)
    for field in model._meta.concrete_fields:
        if field.name in given or field.has_default() or isinstance(field, models.AutoField):
            continue
        if model is Session and field.name == "root":
            row.root_id = row.id
        elif field.is_relation and (whole or not field.null):
            setattr(row, field.name, make(field.related_model, whole=False))
        elif not field.null:
            setattr(row, field.name, field.choices[0][0] if field.choices else value_for(field))
    row.save(force_insert=True)
    if model is Agent:
        make(AgentVersion, whole=False, agent=row, number=row.version, spec=SPEC)
    return row


def value_for(field):
    kinds = {
        models.DateTimeField: timezone.now(),
        models.JSONField: {},
        models.BooleanField: False,
        models.IntegerField | models.FloatField: next(numbers),
    }
    return next((value for kind, value in kinds.items() if isinstance(field, kind)), new_id())


def queries(client, path):
    with CaptureQueriesContext(connection) as captured:
        assert client.get(path).status_code == 200
    return [query["sql"] for query in captured]


@pytest.mark.parametrize("model", admin.site._registry, ids=lambda model: model.__name__)
def test_no_admin_list_makes_a_query_per_row(admin_client, model):
    name = f"admin:{model._meta.app_label}_{model._meta.model_name}"
    path, row = reverse(f"{name}_changelist"), make(model)
    few = queries(admin_client, path)
    for _ in range(3):
        make(model)
    assert len(queries(admin_client, path)) == len(few)
    queries(admin_client, f"{path}?q=anything")
    page = admin_client.get(reverse(f"{name}_change", args=[row.pk]))
    assert page.status_code == 200
    for related in re.findall(r'href="(/admin/[\w/]+\?\w+=\w+)"', page.text):
        queries(admin_client, related)


def test_the_console_counts_and_lists_stuck_turns(admin_client):
    now = timezone.now()
    fine, late = make(Turn, due_at=now), make(Turn, due_at=now - timedelta(minutes=5))
    lost = make(Turn, due_at=now, lapses=1)
    assert "<b>2</b> stuck turns" in admin_client.get("/admin/").text
    page = admin_client.get("/admin/sessions_app/turn/?need=stuck").text
    assert [turn.id in page for turn in (fine, late, lost)] == [False, True, True]


@pytest.mark.parametrize("sort_by", ["created_at", "updated_at"])
def test_the_session_list_is_one_query_that_does_not_grow_with_the_table(client, sort_by):
    user, other = make(User), make(Session, whole=False)
    Share.objects.create(root=other, user=user, level=1)
    client.force_login(user)

    def steps_with(more):
        """SQLite's own count of the work, in hundreds of instructions."""
        keys = [(new_id(), owner) for owner in (user, other.owner) for _ in range(more)]
        Session.objects.bulk_create(
            Session(id=key, root_id=key, owner=owner, agent=other.agent) for key, owner in keys
        )
        made = queries(client, f"/v1/sessions?limit=100&sort_by={sort_by}")
        (sql,) = [each for each in made if 'FROM "sessions_app_session"' in each]
        steps = []
        connection.connection.set_progress_handler(lambda: steps.append(1), 100)
        assert len(connection.connection.execute(sql).fetchall()) == 101
        connection.connection.set_progress_handler(None, 0)
        return len(steps)

    assert steps_with(110) * 1.1 > steps_with(1000)


def test_home_finds_busy_descendants_without_a_query_per_row(client):
    owner = make(User)
    client.force_login(owner)

    def queries_with(more):
        for _ in range(more):
            root = make(Session, whole=False, owner=owner, outside="codex")
            below = {"parent": root, "root": root, "depth": 1, "status": "running"}
            make(Session, whole=False, owner=owner, **below)
        return len(queries(client, "/"))

    assert queries_with(1) == queries_with(3)
    assert client.get("/").text.count('accent">Working<') == 4


def test_home_does_not_grow_with_the_table(client):
    first = make(Session, whole=False)
    client.force_login(first.owner)

    def steps_with(more):
        keys = [new_id() for _ in range(more)]
        Session.objects.bulk_create(
            Session(id=key, root_id=key, owner=first.owner, agent=first.agent, outside="codex")
            for key in keys
        )
        steps = []
        connection.connection.set_progress_handler(lambda: steps.append(1), 100)
        assert client.get("/").text.count('<li id="session-') == 30
        connection.connection.set_progress_handler(None, 0)
        return len(steps)

    assert steps_with(40) * 1.2 > steps_with(2000)


@pytest.mark.parametrize("key", ["agent_id", "agent_name"])
def test_a_filters_text_is_a_parameter_and_never_part_of_the_sql(key):
    agent = make(Agent, id="o'clock-%s", name="o'clock-%s")
    session, statements = make(Session, whole=False, agent=agent), []

    def note(execute, sql, *rest):
        statements.append(sql)
        return execute(sql, *rest)

    with connection.execute_wrapper(note):
        found = session_list.page(session.owner_id, session_list.SessionQuery.read({key: agent.id}))

    assert [row["id"] for row in found["data"]] == [session.id]
    assert [sql for sql in statements if "clock" in sql] == []

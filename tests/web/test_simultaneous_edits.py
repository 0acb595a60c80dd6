"""An edit that waits for its lock does not undo the one that it waited for."""

import pytest
from django.db import transaction

from sessions_app.models import Policy
from sessions_app.usage import quotas
from sessions_app.web.actions import seen_value
from tests.support.policies import BUILTINS

pytestmark = pytest.mark.django_db


@pytest.fixture
def meanwhile(monkeypatch):
    """Has another edit happen just before the next write transaction begins."""
    atomic, edits = transaction.atomic, []

    def begin(*arguments, **options):
        while edits:
            edits.pop()()
        return atomic(*arguments, **options)

    monkeypatch.setattr(transaction, "atomic", begin)
    return edits.append


@pytest.fixture
def policy():
    handler = BUILTINS + "safety.max_tool_calls_per_session"
    return Policy.objects.create(name="cap", handler=handler, factory_params={"limit": 9})


@pytest.fixture
def rename(admin_client, policy):
    path = f"/v1/policies/{policy.id}"
    return lambda name: admin_client.patch(path, {"name": name}, content_type="application/json")


def test_limits_that_have_just_changed_are_not_overwritten(admin_client, meanwhile):
    form = {"seen": seen_value(quotas.stored("server")), quotas.PER_DAY: 100}
    meanwhile(lambda: quotas.store("server", None, {quotas.PER_DAY: 1}))

    response = admin_client.post("/usage/limits/server", form)

    assert response.status_code == 409
    assert "Someone has just changed these limits" in response.text


def test_two_changes_to_a_policy_both_count(policy, rename, meanwhile):
    meanwhile(lambda: Policy.objects.update(factory_params={"limit": 1}))

    assert rename("new").status_code == 200

    policy.refresh_from_db()
    assert (policy.name, policy.factory_params) == ("new", {"limit": 1})


def test_a_change_does_not_bring_back_a_deleted_policy(rename, meanwhile):
    meanwhile(lambda: Policy.objects.all().delete())

    assert rename("new").status_code == 404

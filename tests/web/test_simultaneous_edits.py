"""An edit does not undo one that was made while its form was open or it waited for its lock."""

import html
import re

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


def hidden_fields(page):
    found = re.findall(r'<input type="hidden" name="(\w+)" value="(.*?)"', page.text)
    return {name: html.unescape(value) for name, value in found}


@pytest.fixture
def save_in_console(admin_client, policy):
    """Sends the form on `page`, with the policy's first values except for `changes`."""
    form = {"name": "cap", "handler": policy.handler, "factory_params": '{"limit": 9}'}

    def save(page, **changes):
        fields = hidden_fields(page) | form | {"enabled": "on"} | changes
        return admin_client.post(page.request["PATH_INFO"], fields, follow=True)

    return save


@pytest.mark.parametrize("has_typo", [False, True])
def test_the_console_does_not_undo_a_change_to_a_policy(
    admin_client, policy, save_in_console, has_typo
):
    page = admin_client.get(f"/admin/sessions_app/policy/{policy.id}/change/")
    Policy.objects.update(factory_params={"limit": 1})
    if has_typo:
        page = save_in_console(page, name="")

    page = save_in_console(page, name="new")

    policy.refresh_from_db()
    assert (policy.name, policy.factory_params) == ("cap", {"limit": 1})
    assert "Someone has changed this policy" in page.text

    save_in_console(page, name="new", factory_params='{"limit": 1}')

    policy.refresh_from_db()
    assert policy.name == "new"


def test_the_console_does_not_undo_a_deactivation(admin_client, django_user_model):
    bob = django_user_model.objects.create(username="bob")
    path = f"/admin/auth/user/{bob.pk}/change/"
    form = hidden_fields(admin_client.get(path))
    admin_client.post(path, form)  # Another admin clears Active.

    page = admin_client.post(path, form | {"is_active": "on", "is_superuser": "on"}, follow=True)

    bob.refresh_from_db()
    assert not bob.is_active
    assert "Someone has changed this user" in page.text

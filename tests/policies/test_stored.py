"""What policies cost a session that has none, and editing them in the admin."""

import json

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from omnigent.core.abort import Abort
from runners import turn
from runners.turn_context import TurnContext
from sessions_app import catalog, content
from sessions_app.accounts import access
from sessions_app.lifecycle import leases, messages, sessions
from sessions_app.lifecycle.transactions import locked
from sessions_app.models import Policy
from sessions_app.observability import metrics
from sessions_app.policies.messages import SentMessage, evaluate_and_lock
from tests.support.policies import BUILTINS

pytestmark = pytest.mark.django_db


def test_with_no_policies_a_message_and_a_turn_cost_one_query_each(admin_user, monkeypatch):
    monkeypatch.setattr(metrics, "_add", lambda *_: None)  # Its timer would outlive the test.
    script = [{"calls": [{"tool": "sys_session_rename", "args": {"title": "New"}}]}, {"say": "Hi."}]
    file = {"name": "plain", "prompt": "Hi.", "executor": {"harness": "scripted", "script": script}}
    agent = catalog.install({"plain.yaml": json.dumps(file).encode()})
    session = access.session_for(admin_user, sessions.create(admin_user, agent).id)
    message = content.user_message("Hello")
    with (
        CaptureQueriesContext(connection) as posting,
        evaluate_and_lock(session, [SentMessage(message)]) as judged,
    ):
        assert judged[1] == [None]
    assert len(posting) == 2  # One is the tree's lock.

    with locked(session.id) as tree:
        messages.accept(tree, tree.root, message)
    lease, open_calls = leases.claim(session.id, tree.root.active_turn_id, "runner")
    with CaptureQueriesContext(connection) as running:
        turn.run(TurnContext(lease, Abort()), open_calls, lambda: False)
    assert lease.session.title == "New"
    assert lease.session.preview == "Hi."
    tables = ("sessions_app_policy", "sessions_app_ruling", "sessions_app_userpolicystate")
    assert sum(any(table in query["sql"] for table in tables) for query in running) == 1


def test_the_admin_checks_a_policy_as_the_api_does(admin_client):
    def add(params):
        handler = BUILTINS + "safety.max_tool_calls_per_session"
        form = {"name": "cap", "handler": handler, "factory_params": params, "enabled": "on"}
        return admin_client.post("/admin/sessions_app/policy/add/", form)

    assert "has bad parameters: limit" in add('{"limit": -1}').text
    assert "Give a JSON object" in add("[1]").text
    assert add('{"limit": 3}').status_code == 302
    assert "already is a policy named" in add("null").text
    assert Policy.objects.get(session=None).factory_params == {"limit": 3}

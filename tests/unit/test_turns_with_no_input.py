"""A model is never sent a history that ends with its own answer."""

from datetime import timedelta

import pytest
from django.utils import timezone

from omnigent.core.abort import Abort
from omnigent.core.text import to_json
from runners import turn
from runners.harnesses import scripted
from runners.harnesses.base import Answer, Message, ToolCall
from runners.work import Work
from sessions_app import accounts, catalog, content
from sessions_app.agents import archive
from sessions_app.lifecycle import leases, messages, rescues, sessions
from sessions_app.lifecycle.tree import locked
from sessions_app.models import Runner, Turn
from sessions_app.spend import Spend
from tests.support.api import bundle
from tests.support.policies import fixed

pytestmark = pytest.mark.django_db(transaction=True)

AGENT = {"prompt": "Work.", "executor": {"harness": "scripted"}}
SEND = ToolCall("", "sys_session_send", to_json({"agent": "scout", "title": "a", "args": "Go."}))
SAID = Message("assistant", ["Said."])


class Team:
    """Runs one turn at a time. A step is a model's answer, or a function that gives one."""

    def __init__(self, lead, scout):
        Runner.objects.create(id="runner", online_until=timezone.now() + timedelta(hours=1))
        tools = {"scout": AGENT | {"type": "agent", "description": "Looks."} | scout}
        files = archive.unpack(bundle(AGENT | {"name": "lead", "tools": tools} | lead))
        agent = catalog.register(accounts.admin(), catalog.Upload(files, trusted=True))
        self.root_id, self.steps = sessions.create(accounts.admin(), agent).id, []
        with locked(self.root_id) as tree:
            messages.post(tree, tree.root, content.user_message("Go."))

    def model(self, request, listener, abort):
        self.last_read, step = request.history[-1], self.steps.pop(0)
        return Answer([step() if callable(step) else step], Spend("scripted", "scripted", 1, 1))

    def run(self, depth, *steps):
        self.steps[:0] = steps
        queued = Turn.objects.get(state="queued", session__depth=depth)
        lease, open_calls = leases.claim(self.root_id, queued.id, "runner")
        turn.run(Work(lease, Abort()), open_calls, lambda: False)


def test_a_turn_woken_for_a_question_that_has_been_answered_since(monkeypatch):
    team = Team({"policies": {"gate": fixed("allow", "tool_result")}}, {})
    monkeypatch.setattr(scripted, "run", team.model)

    def answer_unasked():
        team.run(1, ToolCall("", "sys_ask_parent", to_json({"question": "Where?"})))
        return SEND

    team.run(0, SEND, answer_unasked, SAID)
    team.run(0, SAID)

    assert team.last_read == Message("user", [turn.NOTHING_NEW])


def test_a_retry_of_a_turn_whose_answer_broke_its_schema(monkeypatch):
    team = Team({}, {"output_schema": {"type": "object"}, "max_repairs": 0})
    monkeypatch.setattr(scripted, "run", team.model)
    team.run(0, SEND, SAID)
    team.run(1, SAID)

    with locked(team.root_id) as tree:
        rescues.retry(tree, Turn.objects.get(state="failed"))
    team.run(1, SAID)

    assert team.last_read == Message("user", [turn.NOTHING_NEW])

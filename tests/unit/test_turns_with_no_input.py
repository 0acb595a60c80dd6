"""A model is never sent a history that ends with its own answer."""

import pytest

from runners.turn import NOTHING_NEW
from sessions_app.lifecycle import rescues
from sessions_app.models import Turn
from tests.support.policies import fixed
from tests.support.stepping import CHILD, ROOT, Team, call, send, sub_agent

pytestmark = pytest.mark.django_db(transaction=True)


def test_a_turn_woken_for_a_question_that_has_been_answered_since(monkeypatch):
    gate = {"gate": fixed("allow", "tool_result")}
    team = Team(monkeypatch, policies=gate, tools={"scout": sub_agent()})

    def answer_unasked():
        team.run(CHILD, call("sys_ask_parent", question="Where?"))
        return send("scout", "North.")

    team.run(ROOT, send("scout"), answer_unasked, "Sent.")
    team.run(ROOT, "Sent.")

    assert team.history[-1].text == NOTHING_NEW


def test_a_retry_of_a_turn_whose_answer_broke_its_schema(monkeypatch):
    scout = sub_agent(output_schema={"type": "object"}, max_repairs=0)
    team = Team(monkeypatch, tools={"scout": scout})
    team.run(ROOT, send("scout"), "Sent.")
    team.run(CHILD, "No JSON.")

    team.act(CHILD, lambda tree, _: rescues.retry(tree, Turn.objects.get(state="failed")))
    team.run(CHILD, "{}")

    assert team.history[-1].text == NOTHING_NEW

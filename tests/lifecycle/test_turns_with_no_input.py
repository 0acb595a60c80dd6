"""A model is never sent a history that ends with its own answer."""

import pytest

from runners.reminders import NOTHING_NEW
from sessions_app.lifecycle import retries
from sessions_app.models import Turn
from tests.support.stepping import CHILD, ROOT, Team, send, sub_agent

pytestmark = pytest.mark.django_db(transaction=True)


def test_a_retry_of_a_turn_whose_answer_broke_its_schema(monkeypatch):
    scout = sub_agent(output_schema={"type": "object"}, max_repairs=0)
    team = Team(monkeypatch, tools={"scout": scout})
    team.run(ROOT, send("scout"), "Sent.")
    team.run(CHILD, "No JSON.")

    team.act(CHILD, lambda tree, _: retries.retry(tree, Turn.objects.get(state="failed")))
    team.run(CHILD, "{}")

    assert team.history[-1].text == NOTHING_NEW

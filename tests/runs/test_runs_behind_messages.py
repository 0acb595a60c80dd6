"""A run that is started while a person's messages wait for their replies."""

import pytest

from sessions_app.accounts import users
from sessions_app.runs import starting
from tests.support.stepping import ROOT, Team

pytestmark = pytest.mark.django_db(transaction=True)


def test_a_runs_model_and_variables_do_not_reach_replies_that_are_ahead_of_it(monkeypatch):
    team, seen = Team(monkeypatch), []
    team.post("And another thing.")
    new = starting.NewRun("Work.", session_id=team.root_id, model="big", variables={"n": 1})
    starting.start(users.admin(), new)

    def answer():
        session = team.at(ROOT)
        is_for_run = session.turns.get(state="running").task_id is not None
        seen.append((is_for_run, session.model_override, session.variables))
        return "Done."

    for _ in range(3):
        team.run(ROOT, answer)

    assert seen == [(False, None, {}), (False, None, {}), (True, "big", {"n": 1})]

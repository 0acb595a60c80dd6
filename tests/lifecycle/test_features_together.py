"""Features that work alone lose or change no result when they meet."""

import pytest

from runners.policy_gates import judge
from sessions_app.accounts import users
from sessions_app.models import Dispatch, Turn, UsageLimits
from sessions_app.runs import starting
from sessions_app.usage import caps
from tests.support.agents import function
from tests.support.stepping import ROOT, Team, call, during, run_turn

pytestmark = pytest.mark.django_db(transaction=True)


def test_a_background_call_that_paused_at_a_cap_goes_on_in_an_idle_session(monkeypatch, settings):
    settings.POLICY_MODEL = "gpt-4o-mini"
    monkeypatch.setattr(judge, "ask", lambda *_, **__: '{"action": "allow"}')
    policy = {"type": "prompt", "prompt": "Be nice.", "on": ["tool_result"]}
    team = Team(monkeypatch, tools={"add": function("add")}, policies={"nice": policy})
    team.run(ROOT, call("sys_call_async", tool="add", args='{"a": 41}'), "Started.")
    job = Turn.objects.get(background=True)
    cap = UsageLimits.objects.create(scope="user", user=users.admin(), max_cost_usd_per_day=0)
    run_turn(team.root_id, job.id)
    caps.resume_paused()
    assert Turn.objects.get(id=job.id).state == "paused"

    cap.delete()
    caps.resume_paused()
    team.run(ROOT)

    assert Dispatch.objects.get().result == "42"


def test_a_queued_run_does_not_change_the_settings_of_the_runs_ahead_of_it(monkeypatch):
    team = Team(monkeypatch)
    team.run(ROOT, "Ready.")
    seen = []

    def note_settings():
        root = team.at(ROOT)
        seen.append((root.variables, root.model_override))

    for name in ("first", "second"):
        new = starting.NewRun("Go.", session_id=team.root_id, variables={"for": name}, model=name)
        starting.start(users.admin(), new)
    team.run(ROOT, during(note_settings, "One."))
    team.run(ROOT, during(note_settings, "Two."))

    assert seen == [({"for": "first"}, "first"), ({"for": "second"}, "second")]

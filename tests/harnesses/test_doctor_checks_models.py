"""`doctor --agent FILE` tries each model of a team, as use-a-local-model.md shows."""

import pytest
import yaml
from django.core.management import CommandError, call_command

from omnigent.server import data_folder
from sessions_app.accounts import users
from sessions_app.models import Usage
from sessions_app.providers import editing
from sessions_app.usage import quotas
from tests.support.agents import calls
from tests.support.model import Reply, call
from tests.support.providers import key_of

pytestmark = pytest.mark.django_db


def capable(asked):
    if asked.outputs:
        return f"It is {asked.outputs[0]}."
    return calls(call("get_temperature", {"city": "Oslo"})) if asked.tools else "1 2 3 4 5"


@pytest.fixture
def doctor(tmp_path):
    def run(agent):
        (path := tmp_path / "team.yaml").write_text(yaml.safe_dump(agent.file))
        call_command("doctor", "--agent", str(path))

    return run


def test_each_model_of_a_team_is_checked_once(doctor, actor, model, capsys):
    heir = {"type": "agent", "description": "Inherits.", "prompt": "Work."}
    scripted = heir | {"executor": {"harness": "scripted"}}
    clerk = actor("clerk", executor={"harness": "anthropic"}).always(capable)
    tools = {"clerk": clerk, "heir": heir, "demo": scripted}
    lead = actor("lead", executor={"fallback_models": ["spare"]}, tools=tools).always(capable)
    model.always("spare", capable)

    doctor(lead)

    printed = capsys.readouterr().out
    assert [len(each) for each in (lead.requests, clerk.requests, model.requests("spare"))] == [
        3
    ] * 3
    assert f"{lead.model_name} (lead, heir)" in printed
    assert printed.count("ok   tool result") == 3
    assert "key-of" not in printed


def test_the_default_model_is_checked_with_its_stored_key(tmp_path, settings, actor, model, capsys):
    settings.DATA_DIR, lab, path = tmp_path, actor().always(capable), tmp_path / "team.yaml"
    path.write_text("{name: a, prompt: b, executor: {harness: default}}")
    for cause in ("Start the server", "no default model"):
        with pytest.raises(CommandError, match="provider of default"):
            call_command("doctor", "--agent", str(path))
        assert cause in capsys.readouterr().out
        (tmp_path / "setup.lock").touch()

    fields = {"api": "responses", "base_url": model.url, "default_model": lab.model_name}
    editing.create(users.admin(), name="lab", api_key="stored-key", **fields)
    call_command("doctor", "--agent", str(path))

    assert list(map(key_of, lab.requests)) == ["stored-key"] * 3


@pytest.mark.parametrize(
    ("replies", "check", "hint"),
    [
        ([Reply(status=404)], "streaming", "use_responses: false"),
        ([Reply("1 2", deltas=False)], "streaming", "Turn on streaming"),
        ([Reply("1 2", usage=(0, 0))], "usage", "include_usage"),
        (["1 2", '<tool_call>{"name": "get_temperature"}</tool_call>'], "tool call", "tool parser"),
        (["1 2", Reply("It does not support tools", status=400)], "tool call", "trained to call"),
        (["1 2", capable, "Cold, I expect."], "tool result", "chat template"),
    ],
)
def test_each_failure_has_a_hint(doctor, actor, capsys, replies, check, hint):
    with pytest.raises(CommandError, match=check):
        doctor(actor().says(*replies).always(capable))

    printed = capsys.readouterr().out
    assert printed.count("FAIL") == 1
    assert hint in printed.partition(f"FAIL {check}")[2]


def test_the_calls_are_in_the_ledger_and_stop_at_a_cap(doctor, actor, capsys, monkeypatch):
    monkeypatch.setattr(data_folder, "is_new", lambda folder: False)
    quotas.store(quotas.Scope.DEFAULT, None, {quotas.PER_DAY: 0.02})
    agent = actor(executor={"price": {"input": 1000, "output": 0}}).always(capable)

    with pytest.raises(CommandError):
        doctor(agent)

    assert "cap is reached" in capsys.readouterr().out
    assert len(agent.requests) == 2
    assert list(Usage.objects.values_list("purpose", "cost_usd")) == [("provider_test", 0.01)] * 2

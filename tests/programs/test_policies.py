"""A program's own tools answer to the session's policies."""

import json

import psutil
import pytest

from tests.support.agents import calls
from tests.support.policies import BUILTINS, OWN
from tests.support.waiting import until

ASK = {"ask": {"type": "function", "handler": f"{BUILTINS}safety.ask_on_os_tools"}}
REDACT = {"redact": {"type": "function", "handler": f"{OWN}redact"}}


@pytest.mark.parametrize("kind", ["claude-sdk", "codex", "claude-agent-acp"])
def test_a_command_runs_only_once_approved(api, program, kind):
    agent = program(kind, policies=ASK)
    agent.says(
        calls(agent.shell("touch refused")), calls(agent.shell("touch granted; ls")), "Done."
    )
    session = api.start(agent.file)
    session.send("Go")

    for word, action in (("refused", "cancel"), ("granted", "accept")):
        asked = session.asked()
        assert f"touch {word}" in json.dumps(asked)
        session.resolve(asked, action)

    session.settled()
    assert session.outputs()[1].split() == ["granted"]
    assert len(agent.requests[2].outputs) == 2


@pytest.mark.parametrize("kind", ["claude-sdk", "codex"])
def test_a_harmless_command_needs_approval_too_and_an_interrupt_ends_the_wait(
    api, server, program, kind
):
    agent = program(kind, policies=ASK)
    agent.says(calls(agent.shell("ls")))
    session = api.start(agent.file)
    session.send("Go")
    session.asked()
    web = psutil.Process(server.web.popen.pid)
    assert web.children()
    session.event("interrupt")
    until(lambda: not web.children())


@pytest.mark.parametrize("kind", ["claude-sdk", "codex"])
def test_what_a_policy_removes_never_reaches_the_model(api, program, kind):
    agent = program(kind, policies=REDACT)
    agent.says(calls(agent.shell("echo pin-sec''ret")), "Done.")
    assert api.start(agent.file).ask("Go") == "Done."
    sent = json.dumps(agent.requests[1].body)
    assert "pin-***" in sent
    assert "pin-secret" not in sent


def test_a_call_that_a_policy_rewrites_does_not_run_as_it_was(api, program):
    agent = program("claude-sdk", policies=REDACT)
    agent.says(calls(agent.shell("secret")))
    session = api.start(agent.file)
    session.ask("Go")
    assert session.call_outcomes() == ["denied"]
    assert 'only as {"command": "***"}' in agent.requests[1].outputs[0]


def test_an_approval_outlives_a_restart(api, server, program):
    agent = program("claude-sdk", policies=ASK)
    agent.says(calls(agent.shell("touch a")), "I will try again.")
    session = api.start(agent.file)
    session.send("Go")
    asked = session.asked()
    server.restart()
    session.resolve(asked)
    session.settled()
    assert "Bash did not run" in "".join(agent.requests[1].user_texts)


def test_every_file_of_a_patch_is_checked(api, program):
    def patch(*paths):
        files = "".join(f"*** Add File: {path}\n+x\n" for path in paths)
        return calls(agent.shell(f"apply_patch <<'E'\n*** Begin Patch\n{files}*** End Patch\nE"))

    guard = {"type": "function", "handler": f"{BUILTINS}orchestration.worktree_guard"}
    agent = program("codex", policies={"guard": guard})
    agent.says(patch("a", "/var/tmp/z"), patch("b", "c"), calls(agent.shell("ls")))
    session = api.start(agent.file)
    session.ask("Go")
    assert "/var/tmp/z is outside your worktree" in session.outputs()[0]
    assert session.outputs()[2].split() == ["b", "c"]

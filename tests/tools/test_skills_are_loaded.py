"""A bundle's skills reach the model through a tool, or through a person's slash command."""

import pytest

from tests.support.agents import calls
from tests.support.api import Session, ok
from tests.support.model import call
from tests.support.people import READ, share
from tests.support.using import shell, use

BLOCK = {
    "type": "function",
    "function": {
        "path": "omnigent.policies.builtins.safety.block_skills",
        "arguments": {"blocked": ["brew"]},
    },
}


def bundle(agent, **keys):
    executor = {key: agent.executor[key] for key in ("model", "auth")}
    config = {"spec_version": 1, "name": "cook", "executor": executor, **keys}
    executor["config"] = {"harness": "openai-agents"}
    return {
        "config.yaml": config,
        "skills/brew/SKILL.md": "---\nname: brew\ndescription: Make tea.\n---\nWarm the pot.",
        "skills/brew/references/times.md": "\ufeffThree minutes.",
        "skills/brew/cup.png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
        "skills/hidden/SKILL.md": "---\nname: h\ndescription: d\nuser-invocable: false\n---\nShh.",
    }


def test_a_model_loads_a_skill_and_reads_only_its_files(api, actor):
    paths = ("./references/times.md", "../../config.yaml", "cup.png")
    agent = actor().says(
        calls(
            call("load_skill", {"name": "brew"}),
            call("load_skill", {"name": "bake"}),
            *(call("read_skill_file", {"skill_name": "brew", "path": path}) for path in paths),
        )
    )

    api.start(bundle(agent)).ask("Tea, please.")

    (offered,) = [t for t in agent.requests[0].body["tools"] if t["name"] == "load_skill"]
    assert "brew: Make tea." in offered["description"]
    text, unknown, times, outside, picture = agent.requests[1].outputs
    assert text.startswith("Warm the pot.\n\n## Available files")
    assert "references/times.md" in text
    assert unknown == "Error: skill 'bake' not found. Available skills: ['brew', 'hidden']"
    assert times == "Three minutes."
    assert outside.startswith("Error: skill 'brew' has no file")
    assert picture == "Error: cup.png is not UTF-8 text"


def test_a_shell_runs_a_skills_script_and_sees_no_more_of_the_bundle(api, actor, bubblewrap):
    agent = actor()
    script = {"skills/brew/scripts/boil.sh": "#!/bin/sh\necho Boiled."}
    session = api.start(bundle(agent, os_env={}) | script)
    (text,) = use(session, agent, call("load_skill", {"name": "brew"}))
    folder = text.rpartition(" them in ")[2]

    ran, changed, listed = use(
        session,
        agent,
        shell(f"{folder}/scripts/boil.sh"),
        shell(f"touch {folder}/cup.png"),
        shell(f"ls {folder}/../.."),
    )

    assert ran["stdout"] == "Boiled.\n"
    assert listed["stdout"] == "skills\n"
    assert "Read-only" in changed["stderr"]


def test_a_slash_command_starts_a_turn_with_the_skill(api, actor):
    agent = actor()
    session = api.start(bundle(agent))

    session.event("slash_command", kind="skill", name="brew", arguments="for two")

    assert session.settled()["title"] == "/brew for two"
    (text,) = agent.requests[0].user_texts
    assert "for two" in text
    assert "Warm the pot." in text
    (command,) = session.items("slash_command")
    assert command["name"] == "brew"
    assert command["arguments"] == "for two"


@pytest.mark.parametrize("data", [{"name": "bake"}, {"name": "hidden"}, {}])
def test_a_command_needs_a_skill_that_people_may_invoke(api, actor, data):
    session = api.start(bundle(actor()))

    assert session.post("/events", {"type": "slash_command", "data": data}).status_code == 400
    assert session.items() == []


def test_a_policy_can_block_a_command(api, actor):
    session = api.start(bundle(actor(), guardrails={"policies": {"no": BLOCK}}))

    assert session.event("slash_command", name="brew")["denied"]
    assert session.items("slash_command") == []


def test_a_readers_fork_is_not_shown_the_skills_of_later_versions(api, actor, person):
    bob, session = person(), api.start(bundle(actor()))
    fork = Session(bob, ok(share(session, bob, READ).post("/fork", {}))["id"])
    command = {"type": "slash_command", "data": {"name": "brew"}}
    assert fork.post("/events", command).status_code == 403
    assert fork.items() == []

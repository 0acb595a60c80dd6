"""The agents in Omnigent's package, with no file changed."""

from importlib.util import find_spec

import pytest

from sessions_app.agents.archive import read_path
from tests.support.agents import calls, send
from tests.support.api import ok


@pytest.fixture
def examples(their_package):
    folders = (path.parent for path in their_package.glob("resources/examples/*/config.yaml"))
    return {folder.name: read_path(folder) for folder in folders}


@pytest.fixture
def operator(model, own_server):
    """The admin of a server whose own keys lead to the scripted model."""
    for package in ("claude_agent_sdk", "codex_cli_bin"):
        find_spec(package) or pytest.skip(f"{package} is not installed")
    settings = {"API_KEY": "key", "BASE_URL": model.url}
    env = {
        f"{vendor}_{name}": settings[name]
        for vendor in ("OPENAI", "ANTHROPIC")
        for name in settings
    }
    with own_server(env=env).start().api() as api:
        yield api


def play(model, name, *replies):
    """Requests without tools are a program's side jobs."""
    left = list(replies)
    model.always(name, lambda asked: left.pop(0) if asked.tools and left else "Nothing more.")


def ours(*sends):
    for each in sends:
        each.name = f"mcp__omnigent__{each.name}"
    return calls(*sends)


def test_each_uploads_for_an_admin_alone_and_names_what_cannot_run(api, person, examples):
    warnings = {name: ok(api.upload(files))["warnings"] for name, files in examples.items()}

    stuck = {name: sum("cannot run" in each for each in said) for name, said in warnings.items()}
    assert stuck == {"debby": 0, "polly": 7}
    assert "config.yaml: terminals has no effect" in warnings["polly"]
    refused = person().upload(examples["debby"])
    assert refused.status_code == 403
    assert "switches the sandbox off" in refused.text


def test_debby_asks_claude_code_and_codex_and_polly_hears_why_hers_cannot_run(
    operator, model, examples
):
    both = (send(name, {"input": "Tabs?", "model": name}, "tabs") for name in ("claude", "gpt"))
    play(model, "debby", ours(*both))
    play(model, "claude", "Spaces.")
    play(model, "gpt", "Tabs.")
    play(model, "polly", ours(send("pi", {"input": "Look around.", "purpose": "explore"}, "look")))
    notices = {}

    for name, files in examples.items():
        session = operator.start(files)
        ok(session.patch(model_override=name))
        session.ask("Ask the team.")
        notices[name] = "".join(session.notices())

    assert "\nSpaces.\n" in notices["debby"]
    assert "\nTabs.\n" in notices["debby"]
    assert "This server cannot run the harness 'pi'" in notices["polly"]

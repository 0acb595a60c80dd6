"""The real Codex, connected to /mcp as the manual says, with a scripted model."""

import os
import subprocess

import pytest

from tests.support.agents import calls
from tests.support.coordination import Place
from tests.support.model import call

CONFIG = """
model = "terminal"
model_provider = "local"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"

[features]
plugins = false
remote_plugin = false
apps = false
api_key_model_discovery = false
daemon_auto_start = false

[model_providers.local]
name = "local"
base_url = "{model}"
wire_api = "responses"

[mcp_servers.omnigent]
url = "{server}/mcp?session=my-codex"
bearer_token_env_var = "OMNIGENT_TOKEN"
required = true
default_tools_approval_mode = "approve"
"""


def test_it_takes_a_to_do_and_hears_a_nudge(locked_server, model, tmp_path):
    codex = pytest.importorskip("codex_cli_bin").bundled_codex_path()
    (tmp_path / "config.toml").write_text(CONFIG.format(model=model.url, server=locked_server.url))
    env = {"PATH": os.environ["PATH"], "OMNIGENT_TOKEN": locked_server.token}
    env |= dict.fromkeys(("HOME", "CODEX_HOME"), str(tmp_path))

    def use(tool, **arguments):
        return calls(call(tool, arguments, namespace="mcp__omnigent"))

    with locked_server.api() as api:
        place = Place(api)
        todo = place.todo()

        def nudge_and_start(asked):
            place.do("nudges", title="The build is red")
            return use("sys_todo", action="next")

        join = use("sys_environment", action="join", environment=place.name)
        model.script("terminal", join, nudge_and_start, "On it.")

        done = subprocess.run(
            [codex, "exec", "--skip-git-repo-check", "Take a to-do."],
            env=env,
            cwd=tmp_path,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=150,
        )

        assert done.stdout.strip() == "On it.", done.stderr
        assert place.get(todo)["worker"] == place.holder is not None
        assert "The build is red" in str(model.requests("terminal")[-1].outputs[-1])

"""The product as pip leaves it in an empty environment, far from this checkout."""

import json
import re

import pytest

from omnigent import __version__
from omnigent.server.startup import SHIPPED_AGENTS
from tests.support.agents import calls
from tests.support.api import Api, ok
from tests.support.model import call
from tests.support.processes import ROOT, Process

pytestmark = pytest.mark.timeout(900)

PACKAGES = ("omnigent", "sessions_app", "runners", "files")
COMMANDS = sorted(path.stem for path in ROOT.glob("omnigent/management/commands/[a-z]*.py"))
PAGES = ("/", "/agents", "/agents/new", "/environments", "/usage", "/account", "/docs", "/admin/")


def files_in(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(folder) for path in found}


def test_no_file_is_left_out(omnigent):
    (site,) = omnigent.folder.glob("env/lib/python3*/site-packages")
    places = {name: name for name in PACKAGES} | {"templates": "omnigent/templates"}

    for here, there in places.items():
        assert files_in(ROOT / here) - files_in(site / there) == set()


def test_help_leads_to_every_command(omnigent):
    listed = re.findall(r"^  ([a-z_]+)  +[A-Z]", omnigent("--help"), re.MULTILINE)

    assert listed == COMMANDS
    assert omnigent("--version") == f"omnigent-django {__version__}\n"
    assert omnigent("run", "--help").startswith("usage: omnigent run ")


def test_the_demo_runs_and_its_data_can_be_moved(omnigent):
    assert "All three have answered" in omnigent("run", "demo", "Plan a picnic")

    omnigent("backup", "all.tar.gz")
    omnigent("restore", "all.tar.gz", "--data-dir", "moved")
    assert "SQLite" in omnigent("doctor", "--data-dir", "moved")


@pytest.mark.parametrize("harness", ["openai-agents", "anthropic"])
def test_an_agent_asks_a_model_and_runs_its_tool_in_the_sandbox(
    omnigent, actor, bubblewrap, harness
):
    agent = actor(executor={"harness": harness}).says(calls(call("double", {"n": 21})), "Done.")
    tools = omnigent.folder / harness / "tools/python"
    tools.mkdir(parents=True)
    (tools / "double.py").write_text(
        "from omnigent_client import tool\n@tool\ndef double(n: int):\n    return 2 * n\n"
    )
    (omnigent.folder / harness / "config.yaml").write_text(
        json.dumps({"spec_version": 1, **agent.file})
    )

    assert omnigent("run", harness, "Double 21.") == "Done.\n"
    assert agent.requests[1].outputs == ["42"]


def test_serve_gives_the_pages_and_all_that_they_load(omnigent):
    command, log = [omnigent.program, "serve", "--port", "0"], omnigent.folder / "serve.log"
    server = Process(command, log, omnigent.env, omnigent.folder)
    try:
        url = server.wait_for(r"Serving on (\S+),")[1]
        with Api(url, {"Authorization": f"Bearer {omnigent('token', 'local').strip()}"}) as api:
            demo, *others = ok(api.get("/v1/agents"))["data"]
            assert [agent["name"] for agent in (demo, *others)] == list(SHIPPED_AGENTS)
            session = api.create(agent_id=demo["id"])
            assert "All three have answered" in session.ask("Plan a picnic")
            paths = (*PAGES, f"/sessions/{session.id}")
            pages = {path: api.get(path) for path in paths}
            loaded = {
                file
                for page in pages.values()
                for file in re.findall(r'"(/static/[^"#]+)', page.text)
            }
            pages |= {path: api.get(path) for path in loaded}
    finally:
        server.stop()

    assert {path: page.status_code for path, page in pages.items()} == dict.fromkeys(pages, 200)
    assert {"/static/admin/css/base.css", "/static/css/base.css"} <= loaded
    assert "Traceback" not in server.output

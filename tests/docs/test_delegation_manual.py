"""What docs/reference/delegation.md shows is so."""

import re

from tests.support.processes import ROOT

PAGE = (ROOT / "docs/reference/delegation.md").read_text()


def example(language):
    return re.search(f"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


def test_the_team_uses_all_four_forms(server, tmp_path):
    (tmp_path / "editor.yaml").write_text(example("yaml"))

    done = server.manage("run", tmp_path / "editor.yaml", "tides")

    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith('{"sections": 2}\n\n## Opening\n\nOpening written.')
    for result in ("Ending written.", "The facts on tides hold.", "A cover for tides."):
        assert result in done.stdout


def test_the_tool_asks_and_keeps_a_variable(api):
    script = [{"calls": [{"tool": "book", "args": {"city": "Oslo"}}]}]
    executor = {"harness": "scripted", "script": script}
    config = {"spec_version": 1, "name": "agency", "executor": executor}
    files = {"config.yaml": config, "tools/python/trips.py": example("python")}
    session = api.start(files, variables={"traveller": "you"})
    session.send("Go.")
    session.resolve(session.asked(), content={"answer": "Monday"})

    assert session.settled()["variables"]["trip"] == "Oslo"
    assert session.outputs() == ["Booked Oslo on Monday for you."]

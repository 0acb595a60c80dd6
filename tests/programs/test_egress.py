"""A program's own shell tool follows its agent's egress rules."""

import pytest

from tests.support.agents import calls
from tests.support.origin import Origin, network


@pytest.mark.parametrize("kind", ["claude-sdk", "codex"])
def test_a_program_reaches_what_its_rules_allow(api, program, kind):
    with Origin(tls=False) as origin:
        coder = program(kind, os_env=network("GET localhost/open"))
        coder.says(calls(coder.shell(f"curl -s {origin.url}/open {origin.url}/shut")), "Done.")
        session = api.start(coder.file)
        assert session.ask("Go.") == "Done."

    missing = f'"GET {origin.host}/shut"'
    assert origin.targets == ["GET /open"]
    assert missing in session.outputs()[0]
    assert missing in session.items("error")[0]["message"]

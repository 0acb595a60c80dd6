from ruamel.yaml import YAML

from tests.support.agents import calls, send
from tests.support.model import call
from tests.support.processes import ROOT


def test_claude_code_writes_and_codex_reviews(api, actor, program):
    lead, coder, reviewer = actor("lead"), program("claude-sdk"), program("codex")
    team = YAML(typ="safe").load(ROOT / "examples/mixed-team.yaml")
    members = [team, team["tools"]["coder"], team["tools"]["reviewer"]]
    for member, played in zip(members, [lead, coder, reviewer], strict=True):
        assert member["executor"]["harness"] == played.executor["harness"]
        member["executor"] = played.executor | {"price": {"input": 1000, "output": 1000}}
    lead.says(calls(send("coder", "Write double().", "change")), "Sent.")
    lead.says(calls(send("reviewer", "Review double.py.", "review")), "Sent.", "Merged.")
    code = "def double(n):\n    return 2 * n\n"
    coder.says(calls(call("Write", {"file_path": "double.py", "content": code})), "Wrote it.")
    reviewer.says(calls(reviewer.shell("cat double.py; touch meddled")), "Approved.")
    session = api.start(team)

    assert session.ask("Add double().") == "Merged."

    (seen,) = reviewer.requests[1].outputs
    assert code in seen
    assert "Read-only file system" in seen
    wrote, approved = session.notices()
    assert "Wrote it." in wrote
    assert "Approved." in approved
    assert round(session.get()["total_cost_usd"], 6) == 0.135  # Nine answers of 15 tokens.

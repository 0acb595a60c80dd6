import pytest

from sessions_app.agents.archive import read_path
from sessions_app.agents.load import load
from sessions_app.agents.privileges import privileges
from sessions_app.providers.prices import has_price
from tests.agents.writing import REPOSITORY

EXAMPLES = sorted(path for path in (REPOSITORY / "examples").iterdir() if path.suffix != ".md")


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_an_example_loads_cleanly_and_its_budget_can_be_counted(path):
    loaded = load(read_path(path))
    assert loaded.warnings == ()
    assert loaded.spec.sub_agents or loaded.spec.subtasks
    for agent in (loaded.spec, *loaded.spec.descendants()):
        if loaded.spec.limits.max_cost_usd and agent.executor.model:
            assert has_price(agent.executor, agent.executor.model)


def test_the_demo_sends_to_all_its_children_at_once_and_waits_for_them():
    loaded = load(read_path(REPOSITORY / "omnigent/agents/demo.yaml"))
    send, gather = loaded.spec.executor.script
    children = [agent.name for agent in loaded.spec.sub_agents]
    assert [call.args["agent"] for call in send.calls] == children
    assert gather.after_results == len(children) == 3
    assert "scripted" in gather.say
    assert loaded.warnings == ()
    assert privileges(loaded.spec) == []

import pytest

from tests.support.coordination import Place, Terminal
from tests.support.waiting import until

AUDITOR = {"agent_id": "a1", "agent_type": "auditor"}


@pytest.mark.long
def test_holds_stay_and_nothing_is_announced_or_nudged_twice(own_server):
    server = own_server().start()
    with server.api() as api:
        place = Place(api)
        evicted, terminal = Terminal(api, place), Terminal(api, place)
        place.do("claim", terminal, reason="my turn")
        place.patch(lapse_minutes=0)

        def let_one_lapse():
            todo = place.todo()
            place.do(f"{todo}/assign", terminal, to="absent")
            until(lambda: place.get(todo)["lapsed"])

        for event in ("SubagentStart", "SubagentStop"):
            terminal.hook(event, **AUDITOR)
        let_one_lapse()

        server.restart()

        terminal.hook("SubagentStop", **AUDITOR)
        let_one_lapse()
        assert terminal.context().count("went silent") == 2
        assert len(terminal.items("resource_event")) == 2
        assert place.holder == terminal.id
        assert "my turn" in evicted.denial()

"""What fails inside a tree's transaction leaves nothing behind, and the rest commits."""

import pytest

from omnigent.core.errors import Invalid
from runners import turn
from runners.tools.base import Effect, tool
from sessions_app import content
from sessions_app.lifecycle import sessions, transcript
from sessions_app.lifecycle.transactions import locked
from sessions_app.lifecycle.tree import write
from sessions_app.models import Call, Event, Item, Session
from sessions_app.wire.events import TitleChanged
from tests.support.stepping import ROOT, Team, call

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.mark.parametrize("flush", [False, True])
def test_a_savepoint_undoes_only_its_own_block(monkeypatch, flush):
    team, done = Team(monkeypatch), []

    def change(tree, word, **fields):
        tree.change(tree.root, **fields)
        tree.emit(tree.root, TitleChanged(word))
        tree.after_commit(lambda: done.append(word))

    def fail(tree):
        with tree.savepoint():
            change(tree, "undone", title="undone", labels={"undone": "yes"})
            transcript.add_input(tree, tree.root, content.user_message("Undone."))
            if flush:
                tree.flush()
            raise Invalid("No.")

    with locked(team.root_id) as tree:
        change(tree, "before", title="before")
        with pytest.raises(Invalid):
            fail(tree)
        assert (tree.root.title, tree.root.labels) == ("before", {})
        with tree.savepoint():
            change(tree, "after")

    root, events = team.at(ROOT), Event.objects.order_by("number")
    assert (root.title, root.labels, root.preview) == ("before", {}, "Go.")
    assert done == ["before", "after"]
    assert [event.data for event in events][-2:] == [{"title": "before"}, {"title": "after"}]
    assert [event.number for event in events] == list(range(1, root.last_event + 1))
    assert root.items.count() == 1


@pytest.mark.parametrize("as_json", [False, True])
def test_a_refused_tool_commits_only_its_output(monkeypatch, as_json):
    @tool(Effect.TREE)
    def spawn(inv, title: str):
        """Makes a child, and then may refuse."""
        sessions.spawn(inv.tree, inv.session, inv.session.agent, title=title)
        inv.tree.change(inv.session, labels=inv.session.labels | {title: "made"})
        if title == "bad":
            write(inv.call, guarded=True)
            raise Invalid("too late")
        return "Made."

    tools = {"spawn": spawn.failing_as_json() if as_json else spawn}
    monkeypatch.setattr(turn, "toolbox_for", lambda work: tools)
    team = Team(monkeypatch)

    team.run(ROOT, [call("spawn", title=title) for title in ("a", "bad", "b")], "Done.")

    assert sorted(Session.objects.filter(depth=1).values_list("title", flat=True)) == ["a", "b"]
    assert team.at(ROOT).labels == {"a": "made", "b": "made"}
    assert Event.objects.filter(type="session.created").count() == 2
    assert not Call.objects.filter(guarded=True).exists()
    refusal = '{"error": "too late"}' if as_json else "Error: too late"
    outputs = Item.objects.filter(type="function_call_output").order_by("seq")
    assert [(item.data["output"], item.outcome) for item in outputs] == [
        ("Made.", "completed"),
        (refusal, "failed"),
        ("Made.", "completed"),
    ]

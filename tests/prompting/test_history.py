"""Whatever is stored, a model is sent a history that a strict provider accepts."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omnigent.core.abort import Abort
from runners.harnesses.base import Message, ToolCall, ToolOutput
from runners.prompting.history import load, pair_calls
from runners.turn_context import TurnContext
from sessions_app.lifecycle import leases
from tests.support.stepping import ROOT, Team

IDS = st.sampled_from(["a", "b", "a_1", "a_2"])
ENTRIES = st.one_of(
    st.builds(Message, st.sampled_from(["user", "assistant"]), st.just(["text"])),
    st.builds(ToolCall, IDS, st.just("tool"), st.just("{}")),
    st.builds(ToolOutput, IDS, st.just("output")),
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(ENTRIES, max_size=20))
def test_each_call_has_its_own_id_and_one_output_before_anything_else_is_said(entries):
    history = pair_calls(entries)

    seen, due, answering = set(), [], False
    for entry in history:
        if isinstance(entry, ToolOutput):
            assert entry.call_id == due.pop(0)
            answering = bool(due)
            continue
        assert not answering
        if isinstance(entry, ToolCall):
            assert entry.call_id not in seen
            seen.add(entry.call_id)
            due.append(entry.call_id)
        else:
            assert entry.role == "assistant" or not due
    assert not due
    assert sum(not isinstance(each, ToolOutput) for each in history) == sum(
        not isinstance(each, ToolOutput) for each in entries
    )


@pytest.mark.django_db(transaction=True)
def test_an_item_is_parsed_once_and_again_when_a_policy_changes_it(monkeypatch):
    team = Team(monkeypatch)
    turn = team.at(ROOT).turns.get()
    lease, _ = leases.claim(team.root_id, turn.id, "runner")
    ctx = TurnContext(lease, Abort())

    (first,), (second,) = load(ctx).lines, load(ctx).lines
    lease.session.items.update(private={"content": [{"type": "input_text", "text": "Masked."}]})

    assert second is first
    assert [line.entry.text for line in load(ctx).lines] == ["Masked."]

"""Where a history is cut for compaction."""

from hypothesis import given, settings
from hypothesis import strategies as st

from runners.harnesses.base import Message, ToolCall, ToolOutput
from runners.prompting.compaction import first_kept_index


@st.composite
def histories(draw):
    entries = []
    for size in draw(st.lists(st.integers(0, 400), max_size=20)):
        role = draw(st.sampled_from(["user", "assistant", None]))
        entries += [Message(role, ["x" * size])] if role else []
        ids = [] if role == "user" else draw(st.lists(st.sampled_from("abc"), unique=True))
        entries += [ToolCall(each, "tool", "{}") for each in ids]
        entries += [ToolOutput(each, "x" * size) for each in draw(st.permutations(ids))]
    return entries


@settings(derandomize=True, deadline=None, max_examples=200)
@given(histories(), st.integers(0, 8), st.integers(0, 2000))
def test_a_cut_parts_no_call_from_its_output_and_keeps_the_latest_input(entries, recent, tokens):
    kept = entries[first_kept_index(entries, recent, tokens) :]

    def ids(kind):
        return sorted(entry.call_id for entry in kept if isinstance(entry, kind))

    assert ids(ToolCall) == ids(ToolOutput)
    if entries and getattr(entries[-1], "role", None) == "user":
        assert kept[-1] is entries[-1]


def test_the_recent_answers_stay_as_far_as_they_fit():
    turn = [Message("user", ["x" * 384]), Message("assistant", ["x" * 384])]  # 200 tokens.

    assert first_kept_index(turn * 10, recent=3, tokens=10_000) == 14
    assert first_kept_index(turn * 10, recent=3, tokens=450) == 16
    assert first_kept_index(turn * 2, recent=3, tokens=10_000) == 2
    assert first_kept_index(turn[:1], recent=3, tokens=0) == 0

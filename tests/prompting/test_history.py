"""Whatever is stored, a model is sent a history that a strict provider accepts."""

from hypothesis import given, settings
from hypothesis import strategies as st

from runners.harnesses.base import Message, ToolCall, ToolOutput
from runners.prompting.history import pair_calls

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

"""Only an answer that is known to be finished counts as a result."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runners.harnesses.base import Message, ToolSchema
from runners.harnesses.models.markup import ThinkingFilter, split_thinking
from tests.support.agents import calls, function, send, task
from tests.support.api import ok
from tests.support.asking import Heard, ask, executor
from tests.support.model import Reply, call
from tests.support.model_streams import anthropic, responses
from tests.support.policies import fixed

CHAT = {"use_responses": False}
AS_TEXT = '<tool_call>[{"name": "add", "arguments": {"a": 1}}]</tool_call>'
TOOLS = [ToolSchema("add", "Adds.", {})]
SCREENED = fixed("allow", "response")


@pytest.mark.parametrize(
    ("reason", "ending"),
    [
        ("function_call_filter: MALFORMED_FUNCTION_CALL", "broken"),
        ("insufficient_system_resource", "broken"),
        ("content_filter: RECITATION", "refused"),
        ("MAX_TOKENS", "cut_off"),
        ("never heard of", "unknown"),
    ],
)
def test_a_finish_reason_that_is_not_known_to_be_good_is_marked(model, wire, reason, ending):
    model.script("m", Reply("Half", ending=reason))
    answer = ask(executor(wire, model.url))
    assert answer.ending == ending
    assert answer.output[0].text.startswith("Half\n\n[The ")


def test_a_stream_that_closes_without_a_finish_reason_is_marked(model):
    events = [{"choices": [{"delta": {"content": "Half"}}]}, "data: [DONE]\n\n"]
    model.script("m", Reply(events=events))
    assert ask(executor("chat", model.url)).ending == "unknown"


def delegate(api, actor, child):
    lead = actor("lead", tools={child.name: child}).says(calls(task(child.name, "Go.")))
    session = api.start(lead.file)
    session.ask("Delegate.")
    return session.items("function_call_output")[0]


@pytest.mark.parametrize("keys", [{}, {"output_schema": {"type": "integer"}}])
def test_a_child_is_asked_again_for_an_answer_that_was_cut_off(api, actor, keys):
    child = actor("child", call="task", **keys).says(Reply("12", ending="cut_off"), "1234")
    assert delegate(api, actor, child)["output"] == "1234"
    assert "shorter" in child.requests[1].user_texts[-1]


@pytest.mark.parametrize(
    ("reply", "requests", "hint"),
    [
        (Reply("Half", ending="cut_off"), 3, "max_tokens"),
        (Reply("Half", ending="other"), 3, "finish reason"),
        (Reply("Half", ending="refused"), 1, "refused"),
        (Reply(AS_TEXT), 3, "tool parser"),
    ],
)
def test_a_task_that_never_gets_a_whole_answer_fails(api, actor, reply, requests, hint):
    child = actor("child", call="task", executor=CHAT, tools={"add": function("add")})

    output = delegate(api, actor, child.always(reply))

    assert output["outcome"] == "failed"
    assert hint in output["output"]
    assert reply.text not in output["output"]
    assert len(child.requests) == requests


def test_an_answer_that_policies_have_seen_is_still_unfinished(api, actor):
    child = actor("child", call="task", policies={"all": SCREENED})
    assert (
        delegate(api, actor, child.says(Reply("12", ending="cut_off"), "1234"))["output"] == "1234"
    )


def test_a_person_gets_a_cut_answer_with_its_note_and_a_broken_one_is_retried(api, actor):
    agent = actor(executor=CHAT).says(Reply(ending="malformed_function_call"))
    session = api.start(agent.says(Reply("Half", ending="cut_off")).file)
    with session.stream() as stream:
        assert session.ask("Go.").startswith("Half\n\n[The answer was cut off")
        stream.wait("response.completed")
    assert stream.text.endswith("output tokens.]")


@pytest.mark.parametrize(
    "reply", [Reply(reasoning="Hm", ending="cut_off"), Reply("Ha", ending="x")]
)
def test_an_unfinished_summary_changes_nothing(api, actor, reply):
    agent = actor(executor=CHAT | {"extra": {"max_tokens": 50}}).says("One.", "Two.", reply)
    session = api.start(agent.file)
    session.ask("First.")
    session.ask("Second.")

    session.event("compact")
    session.settled()

    assert session.items("compaction") == []
    assert [item["code"] for item in session.items("error")] == ["compaction_failed"]
    assert [asked.body.get("max_tokens") for asked in agent.requests] == [50, 50, None]


@pytest.mark.parametrize(
    "text", ['<think>Hm, ok.</think>{"a": 1}', '\n[THINK]Hm, ok.[/THINK]\n\n{"a": 1}']
)
def test_a_leading_think_block_is_reasoning(model, wire, text):
    model.script("m", text)
    answer = ask(executor(wire, model.url), heard=(heard := Heard()))
    assert answer.output[0].summary == "".join(heard.thoughts) == "Hm, ok."
    assert answer.output[1].text == "".join(heard.texts) == '{"a": 1}'


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("The template opened it.\n</think>\n\nYes.", ("The template opened it.", "Yes.")),
        ("<think>Never closed", ("Never closed", "")),
        ("Write <think>a</think> first.", None),
        ("Like this:\n```\n</think>\n```", None),
    ],
)
def test_other_think_tags(text, parts):
    assert split_thinking(text) == (parts or ("", text))


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(["<think>a</b></think> \nc d", " <thing> a", "a<think>"]), st.data())
def test_the_streamed_text_is_the_stored_text_however_it_is_split(text, data):
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)))))
    listener = ThinkingFilter(heard := Heard())
    for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True):
        listener.text(text[start:end])
    assert ("".join(heard.thoughts), "".join(heard.texts)) == split_thinking(text)


@pytest.mark.parametrize(
    ("text", "ending"),
    [
        (f"Adding.\n{AS_TEXT}", "unparsed_call"),
        ("<function=add>\n<parameter=a>1</parameter>\n</function>", "unparsed_call"),
        ('[TOOL_CALLS]add[ARGS]{"a": 1}', "unparsed_call"),
        ('{"name": "add", "parameters": {"a": 1}}', "unparsed_call"),
        ('{"name": "Ann", "arguments": {}}', "whole"),
        (f"Qwen writes `{AS_TEXT}`, or:\n```\n{AS_TEXT}\n```", "whole"),
    ],
)
def test_a_tool_call_that_was_written_as_text(model, text, ending):
    model.script("m", text)
    assert ask(executor("chat", model.url), tools=TOOLS).ending == ending


def cycling(*steps):
    remaining = [*steps] * 50
    return lambda asked: calls(call(*remaining.pop(0)))


@pytest.mark.parametrize(
    ("steps", "requests"),
    [
        ([("add", {"a": "x"})], 10),
        ([("add", '{"a": "' + "x" * size) for size in range(20)], 10),
        ([("add", {"a": "x"}), ("missing", {})], 19),
    ],
)
def test_a_model_that_repeats_an_error_is_warned_and_then_stopped(api, actor, steps, requests):
    agent = actor(tools={"add": function("add")}).always(cycling(*steps))
    session = api.start(agent.file)

    session.send("Go.")

    assert session.settled("failed")["last_task_error"]["code"] == "repeated_tool_error"
    assert len(agent.requests) == requests
    assert "failed 5 times in a row" in agent.requests[-1].user_texts[1]


def test_a_success_or_a_commands_exit_status_is_no_repeated_error(api, actor):
    bad, good = ("add", {"a": "x"}), ("add", {"a": 1})
    steps = [bad, bad, good, bad, bad, *[("sys_os_shell", {"command": "false"})] * 4]
    os_env = {"sandbox": {"type": "none"}}
    agent = actor(
        executor={"max_repeated_errors": 3}, tools={"add": function("add")}, os_env=os_env
    )
    agent.says(*(calls(call(*step)) for step in steps), "Done.")

    assert api.start(agent.file).ask("Go.") == "Done."


@pytest.mark.parametrize("encode", [json.dumps, dict])
def test_a_send_takes_encoded_arguments_and_empty_values(api, actor, encode):
    child = actor("child")
    lead = actor("lead", tools={"child": child})
    session = api.start(lead.file)
    file_id = ok(session.attach("notes.txt", b"The notes."))["id"]
    empty = {"input": "Empty.", "file_ids": [], "reasoning_effort": "", "cost_budget": None}
    messages = [encode({"input": "Read.", "file_ids": [file_id]}), encode(empty), '{"rows": 3}']
    lead.says(calls(*(send("child", each) for each in messages)))

    session.send("Go.")

    texts = sorted(asked.user_texts[0] for asked in child.wait(3))
    assert texts[::2] == ["Empty.", '{"rows": 3}']
    assert texts[1].startswith("Read.")
    assert texts[1].endswith("The notes.")
    session.settled()


PAGE = {"url": "https://example.com/a", "title": "A\npage"}


def cited(asked):
    if asked.wire == "anthropic":
        early, late = anthropic(Reply("Found."), asked)
        delta = {"type": "citations_delta", "citation": PAGE}
        early.insert(-1, {"type": "content_block_delta", "index": 0, "delta": delta})
    elif asked.wire == "responses":
        early, late = responses(Reply("Found."), asked)
        late[-1]["response"]["output"][0]["content"][0]["annotations"] = [PAGE]
    else:
        delta = {"content": "Found.", "annotations": [{"url_citation": PAGE}]}
        early, late = [{"choices": [{"delta": delta, "finish_reason": "stop"}]}], []
    return Reply(events=[*early, *late])


def test_cited_pages_are_listed_unless_the_answer_is_json(model, wire):
    model.always("m", cited)
    listed = "Found.\n\nSources:\n- A page https://example.com/a"
    assert ask(executor(wire, model.url)).output == [Message("assistant", [listed])]
    assert ask(executor(wire, model.url), list_sources=False).output[0].text == "Found."

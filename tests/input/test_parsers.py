"""Whatever a parser of ours is given, it gives a storable value or its own kind of error.

Agent files, archives and transcripts are fuzzed beside their other tests.
"""

import json
from contextlib import suppress
from dataclasses import asdict
from random import Random

import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from files import kinds
from omnigent.core.text import clean, from_json
from runners import output_schema
from runners.drafts import drafts_from
from runners.harnesses.base import ModelError
from runners.tools.runtime import pages
from sessions_app.policies.builtins import shell
from sessions_app.web import calls, markdown
from tests.support.asking import WIRES, Heard, ask, executor
from tests.support.model import Reply, call
from tests.support.model_streams import STREAMS

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)
ODD = [
    None,
    True,
    -1,
    10**30,
    1.5,
    float("nan"),
    float("inf"),
    "",
    "\0\ud800",
    [],
    [[1]],
    {},
    {"a": 1},
]


def soup(*pieces):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=2), max_size=25).map("".join)


def assert_storable(value):
    assert "\\u0000" not in json.dumps(value, allow_nan=False).replace("\\\\", "")
    json.dumps(value, ensure_ascii=False).encode()


JSON_TEXT = st.recursive(
    st.sampled_from(
        ["1e999", "NaN", "9" * 5000, "-0", '"\\u0000"', '"\\ud83d"', "[" * 2000, "null"]
    ),
    lambda inner: inner.map("[{}]".format) | inner.map('{{"\\udc00": {}}}'.format),
) | soup(*'[]{}":,\\', "1e", "\\u", "```json\n", "```")


@seeded
@given(JSON_TEXT)
def test_json(text):
    try:
        value = from_json(text)
    except ValueError:
        value = None
    assert_storable(value)
    assert_storable(calls.fields(clean(text)))
    assert_storable(output_schema.check({"items": {"multipleOf": 0.5}}, clean(text)))


@seeded
@given(st.text(), st.integers(0, 40))
def test_text_that_is_cut_between_surrogates_is_joined_again(text, place):
    units = text.replace("\0", "").encode("utf-16-le")
    halves = (
        part.decode("utf-16-le", "surrogatepass")
        for part in (units[: place * 2], units[place * 2 :])
    )

    assert clean("".join(halves)) == text.replace("\0", "")


@seeded
@given(
    soup(*"\"'`$(){};&|<>\\\n #=", "sh -c ", "env ", "sudo -u ", "eval ", "git -C ", "$'", "\\x")
)
def test_shell_commands(script):
    for words in shell.commands(script):
        assert words
        assert all(isinstance(word, str) for word in words)


@seeded
@given(
    soup(
        *"<>/\"'=&#;",
        "<a href=",
        "</a>",
        "<pre>",
        "<![",
        "<!--",
        "//",
        "http://",
        "\u2100",
        "]",
        "&#x",
    )
)
def test_web_pages(html):
    request = httpx2.Request("GET", "https://pages.invalid/")  # It is never sent.
    page = httpx2.Response(200, html=html, request=request)

    assert_storable(clean(pages._text(page)))


@seeded
@given(soup(*"`*_[]()!<>|-#\n ", "```python\n", "<script>", "javascript:", "<img src=x onerror=y>"))
def test_markdown(text):
    html = markdown.render(text)

    assert not any(mark in html for mark in ("<script", "<img", 'href="javascript'))
    assert 0 <= markdown.settled_lines(text) <= len(text)


@seeded
@given(soup(*"./\\", "..", ".md"), st.none() | soup("text/", "image/png", ";", "\r\n", "/"))
def test_file_types(name, declared):
    found = kinds.content_type_of(name, declared)

    assert found.isascii()
    assert found.isprintable()
    assert len(found) <= 255


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@pytest.mark.parametrize("wire", WIRES)
def test_model_streams_with_any_value_in_any_place(model, wire):
    dice = Random(wire)

    def damaged(asked):
        reply = Reply("Hello.", [call("look", {"a": 1})], reasoning="Hm.", cached=2)
        events = json.loads(json.dumps([e for part in STREAMS[wire](reply, asked) for e in part]))
        holder, key = dice.choice(
            [pair for e in events if isinstance(e, dict) for pair in places(e)]
        )
        holder[key] = dice.choice(ODD)
        return Reply(
            events=[e if isinstance(e, str) else f"data: {json.dumps(e)}\n\n" for e in events]
        )

    model.always("m", damaged)
    answered = 0
    for _ in range(200):
        with suppress(ModelError):
            answer = ask(executor(wire, model.url), heard=(heard := Heard()))
            drafts, _ = drafts_from(answer, "agent", {})
            assert_storable([asdict(answer.usage), *((each.data, each.private) for each in drafts)])
            assert all(isinstance(text, str) for text in (*heard.texts, *heard.thoughts))
            counts = [count for name, count in asdict(answer.usage).items() if "tokens" in name]
            assert all(0 <= count < 2**53 for count in counts)
            for call_ in (each.data for each in drafts if each.type == "function_call"):
                assert {type(value) for value in call_.values()} == {str}
            answered += 1
    assert answered > 60

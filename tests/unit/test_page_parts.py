"""What pages compute: the critical path, an answer rendered in pieces, and numbered lines."""

import random
from itertools import pairwise

import pytest

from sessions_app.web import calls, listing, markdown
from sessions_app.web.spans import SLACK, Span, mark_critical, runs

BLOCKS = [
    "Some **words**.",
    "# Heading",
    "Heading\n---",
    "- one\n- two",
    "1. one\n\n   more",
    "> quoted\nlazily",
    "```python\nx = 1\n\n\ny = 2\n```",
    "    indented",
    "| a | b |\n|---|---|\n| 1 | 2 |",
]


def work(chance, session_id, start, spans):
    """A session's steps, each a model call or a wait for children. Gives when they end."""
    for step in range(chance.randint(1, 3)):
        spans.append(Span(session_id, "model", start, start := start + chance.uniform(1, 9)))
        ends = []
        for number in range(chance.randint(0, 3) * (len(session_id) < 5)):
            child = f"{session_id}{step}{number}"
            ends.append(work(chance, child, start, spans))
            spans.append(Span(session_id, "children", start, ends[-1], child_id=child))
        start = max(ends, default=start)
    return start


@pytest.mark.parametrize("seed", range(20))
def test_the_critical_path_covers_the_whole_time_once(seed):
    spans = []
    end = work(random.Random(seed), "r", 1, spans)
    mark_critical(spans, "r")

    path = sorted((span for span in spans if span.critical), key=lambda span: span.start)
    assert runs(spans) == [(path[0].start, path[-1].end)] == [(1, end)]
    assert all(abs(before.end - after.start) <= SLACK for before, after in pairwise(path))


@pytest.mark.parametrize("seed", range(20))
def test_an_answer_rendered_as_it_grows_equals_the_whole(seed):
    chance = random.Random(seed)
    whole = unsent = "\n\n".join(chance.choices(BLOCKS, k=8))
    html = text = ""
    while unsent:
        size = chance.randint(1, 20)
        lines, unsent = (text + unsent[:size]).split("\n"), unsent[size:]
        count = markdown.settled_lines("\n".join(lines))
        html, text = html + markdown.render("\n".join(lines[:count])), "\n".join(lines[count:])
    assert html
    assert html + markdown.render(text) == markdown.render(whole)


def test_what_would_hide_part_of_a_command_is_spelled_out():
    (field,) = calls.fields('{"command": "ls\\u202e\\r rm"}')
    assert field == ("command", "ls\\u202e\\u000d rm")


@pytest.mark.parametrize("path", ["a.py", "a.txt"])
@pytest.mark.parametrize(("mark", "ending"), [("", "\n"), ("\ufeff", "\r\n")])
def test_a_lines_range_selects_it_in_the_file_as_saved(path, mark, ending):
    text = mark + ending.join(["one = 1", "", "three = '<b>'", ""])
    lines = listing.of_text(path, text)
    assert [line.number for line in lines] == [1, 2, 3]
    assert text[lines[2].start : lines[2].end].strip() == "three = '<b>'"

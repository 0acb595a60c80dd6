"""What pages compute: an answer rendered in pieces, and numbered lines."""

import random

import pytest

from sessions_app.web import calls, file_lines, markdown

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


@pytest.mark.parametrize("escape", ["\\u200e", "\\u200f", "\\u061c", "\\u2028", "\\u2029"])
def test_direction_marks_and_line_separators_are_spelled_out(escape):
    assert calls.fields(f'{{"command": "mv 1{escape} 2"}}') == [("command", f"mv 1{escape} 2")]


@pytest.mark.parametrize("path", ["a.py", "a.txt"])
@pytest.mark.parametrize(("mark", "ending"), [("", "\n"), ("\ufeff", "\r\n")])
def test_a_lines_range_selects_it_in_the_file_as_saved(path, mark, ending):
    text = mark + ending.join(["one = 1", "", "three = '<b>'", ""])
    lines = file_lines.from_text(path, text)
    assert [line.number for line in lines] == [1, 2, 3]
    assert text[lines[2].start : lines[2].end].strip() == "three = '<b>'"

"""Finds reasoning and tool calls that a model server has left in an answer's text."""

import json
import re
from collections.abc import Collection

from runners.harnesses.base import Listener, ModelError

THINKING_TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "[THINK]": "[/THINK]",
}
# Some chat templates write the opening tag themselves, so only the closing one is in the answer.
UNOPENED = re.compile(r"((?:(?!<think>|```).)*?)\n</think>\n(.*)", re.DOTALL)
CALL_MARKUP = re.compile(
    r"<tool_call>\s*[\[{<]|^\s*<tool_call>|<function=|<function_calls>|\[TOOL_CALLS\]"
    r"|<\|python_tag\|>|<\|tool_calls?\w*\|?>|<\uff5ctool\u2581call",
    re.MULTILINE,
)
CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)


def split_thinking(text: str) -> tuple[str, str]:
    """Returns the reasoning that `text` starts with, and the rest."""
    start = text.lstrip()
    for opening, closing in THINKING_TAGS.items():
        if start.startswith(opening):
            thinking, _, rest = start.removeprefix(opening).partition(closing)
            return thinking.strip(), rest.lstrip()
    if "\n</think>\n" in text and (found := UNOPENED.match(text)):
        return found[1].strip(), found[2].lstrip()
    return "", text


def has_unparsed_call(text: str, tools: Collection[str]) -> bool:
    """Markup that is quoted as code is an answer about tool calls, and does not count."""
    if CALL_MARKUP.search(CODE.sub("", text)):
        return True
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return False
    match value[0] if isinstance(value, list) and value else value:
        case {"name": str(name), **rest} if rest.keys() in ({"arguments"}, {"parameters"}):
            return name in tools
    return False


class ThinkingFilter:
    """A `Listener` that passes a leading think block on as reasoning, and the rest as text."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._held = ""  # Text that may turn out to be part of a tag.
        self._closing: str | None = None  # The tag to wait for, while inside the block.
        self._is_decided = False

    def text(self, delta: str) -> None:
        if self._is_decided:
            self._listener.text(delta)
        elif self._closing is None:
            self._before_block(self._held + delta)
        elif self._closing:
            self._in_block(self._held + delta, self._closing)
        elif rest := delta.lstrip():
            self._is_decided = True
            self._listener.text(rest)

    def _before_block(self, text: str) -> None:
        start, self._held = text.lstrip(), text
        if opening := next((tag for tag in THINKING_TAGS if start.startswith(tag)), None):
            self._closing = THINKING_TAGS[opening]
            self._in_block(start.removeprefix(opening), self._closing)
        elif not any(tag.startswith(start) for tag in THINKING_TAGS):
            self._is_decided = True
            self._listener.text(text)

    def _in_block(self, text: str, closing: str) -> None:
        thinking, closed, rest = text.partition(closing)
        if not closed:
            thinking, self._held = text[: -len(closing)], text[-len(closing) :]
        if thinking:
            self._listener.reasoning(thinking)
        if closed:
            self._closing = ""  # Only the blank lines after the block are still skipped.
            self.text(rest)

    def reasoning(self, delta: str) -> None:
        self._listener.reasoning(delta)

    def retrying(self, attempt: int, attempts: int, delay: float, error: ModelError) -> None:
        self._listener.retrying(attempt, attempts, delay, error)

"""Plays the answers written in an agent file, so that a team can run without a model.

The position in the script is derived from the history each time, so it survives a restart.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from omnigent.core.abort import Abort
from omnigent.core.ids import new_id
from omnigent.core.text import to_json
from runners.harnesses.base import (
    Answer,
    Entry,
    Listener,
    Message,
    Output,
    Request,
    ToolCall,
    ToolOutput,
)
from sessions_app.agents.spec import ScriptedStep
from sessions_app.models.usage import TokenUsage
from sessions_app.providers.prices import priced

ECHO = (ScriptedStep(say="{input}"),)
ENDED = ScriptedStep(say="The script has ended.")
CHARS_PER_TOKEN = 4


@dataclass
class _Position:
    """How far the script has come since the user's last message."""

    script: Sequence[ScriptedStep]
    input: str = ""
    played: int = 0
    results: list[str] = field(default_factory=list)

    @property
    def step(self) -> ScriptedStep:
        return self.script[self.played] if self.played < len(self.script) else ENDED

    @property
    def missing(self) -> int:
        return max(self.step.after_results - len(self.results), 0)

    def fill(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.fill(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.fill(item) for item in value]
        if isinstance(value, str):
            known = {"input": self.input, "results": "\n\n".join(self.results)}
            return re.sub(r"\{(input|results)\}", lambda found: known[found[1]], value)
        return value


def run(request: Request, listener: Listener, abort: Abort) -> Answer:
    position = _position(request)
    step = position.step
    if position.missing:
        step = ScriptedStep(say=f"Waiting for {position.missing} of {step.after_results} results.")
    abort.sleep(step.delay)

    output: list[Output] = []
    if text := position.fill(step.say) or ("" if step.calls else "Done."):
        for word in re.findall(r"\S+\s*|\s+", text):
            listener.text(word)
        output.append(Message("assistant", [text]))
    for call in step.calls:
        output.append(ToolCall(f"call_{new_id()}", call.tool, to_json(position.fill(call.args))))

    read = len(request.instructions) // CHARS_PER_TOKEN + _tokens(request.history)
    usage = TokenUsage("scripted", request.executor.model or "scripted", read, _tokens(output))
    return Answer(output, priced(request.executor, usage))


def _position(request: Request) -> _Position:
    position = _Position(request.executor.script or ECHO)
    task_tools = {tool.name for tool in request.tools if tool.gives_result}
    tasks = set()
    answering = False
    for entry in request.history:
        match entry:
            case Message(role="user", result=None, is_signal=False):
                position = _Position(position.script, entry.text)
            case Message(role="user", result=str(result)):
                position.results.append(result)
            case ToolOutput() if entry.call_id in tasks:
                position.results.append(entry.output)
            case ToolCall() if entry.name in task_tools:
                tasks.add(entry.call_id)
        was_answering, answering = answering, _is_answer(entry)
        if answering and not was_answering and not position.missing:
            position.played += 1
    return position


def _is_answer(entry: Entry) -> bool:
    return isinstance(entry, ToolCall) or (isinstance(entry, Message) and entry.role != "user")


def _tokens(entries: Sequence[Entry]) -> int:
    chars = 0
    for entry in entries:
        match entry:
            case Message(text=text) | ToolCall(arguments=text) | ToolOutput(output=text):
                chars += len(text)
    return chars // CHARS_PER_TOKEN + len(entries)

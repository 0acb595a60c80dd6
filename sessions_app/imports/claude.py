"""Claude Code's transcripts."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from omnigent.core.text import Json, clean, to_json
from sessions_app import content
from sessions_app.imports import records
from sessions_app.imports.records import (
    Entry,
    Heading,
    Launch,
    Record,
    Spent,
    count_in,
    name_in,
    text_of,
)
from sessions_app.spend import Spend

MAX_FOREIGN_ROWS = 100
OUTCOMES = {"completed": "completed", "failed": "failed"}  # Any other end is a cancellation.


def heading(rows: Iterable[Json], stem: str, notes: Callable[[str], Json]) -> Heading | None:
    """Go by the first row of the conversation. `notes` reads a sub-agent's `meta.json`."""
    session_id = ""
    for number, row in enumerate(rows):
        session_id = name_in(row, "sessionId") or session_id
        match row:
            case {"type": "user" | "assistant", "message": {"content": str() | list()}}:
                known = ("claude", session_id or clean(stem[:200]), name_in(row, "cwd", 4096))
                if not (agent_id := row.get("isSidechain") and name_in(row, "agentId")):
                    return Heading(*known)
                meta = notes(f"agent-{agent_id}.meta.json")
                return Heading(
                    *known,
                    id=agent_id,
                    depth=count_in(meta, "spawnDepth") or 1,
                    alias=name_in(meta, "toolUseId"),
                    kind=name_in(meta, "agentType"),
                    task=name_in(meta, "description"),
                )
        if number >= MAX_FOREIGN_ROWS and not session_id:
            break
    return None


class Reader:
    """Rows are taken in the file's order: `parentUuid` branches at parallel calls."""

    def __init__(self, heading: Heading) -> None:
        self.launches: dict[str, Launch] = {}
        self._by_agent_id: dict[str, Launch] = {}
        self._is_child = bool(heading.id)
        self._tokens_after_compaction = 0

    def read(self, row: Json) -> Iterator[Record]:
        if row.get("isSidechain") and not self._is_child:
            return
        match row:
            case {"type": "assistant", "isApiErrorMessage": True, "message": {"content": blocks}}:
                yield records.failed(text_of(blocks))
            case {"type": "assistant", "message": {"content": blocks} as message}:
                yield from self._answer(row, blocks)
                yield from _spent(message)
            case {"type": "user", "isCompactSummary": True, "message": {"content": blocks}}:
                yield records.summed_up(text_of(blocks), self._tokens_after_compaction)
            case {"type": "user", "message": {"content": blocks}}:
                yield from self._results(row, blocks)
                if not row.get("isMeta"):
                    yield from _input(text_of(blocks))
            case {"attachment": {"type": "queued_command", "prompt": blocks}}:
                yield from _input(text_of(blocks))  # It was sent while the agent was at work.
            case {"type": "system", "subtype": "compact_boundary", "compactMetadata": about}:
                self._tokens_after_compaction = count_in(about, "postTokens")
            case {"type": "queue-operation", "operation": "enqueue", "content": str(text)}:
                self._note_end(row, text)

    def _note_end(self, row: Json, notice: str) -> None:
        by_id = self._by_agent_id.get(_tagged(notice, "task-id"))
        launch = by_id or self.launches.get(_tagged(notice, "tool-use-id"))
        if launch and (status := _tagged(notice, "status")):
            launch.end(OUTCOMES.get(status, "cancelled"), row)

    def _answer(self, row: Json, blocks: Any) -> Iterator[Entry]:
        for block in blocks if isinstance(blocks, list) else [{"type": "text", "text": blocks}]:
            match block:
                case {"type": "text", "text": str(text)} if text.strip():
                    yield Entry("message", content.assistant_message(text, "claude"))
                case {"type": "thinking", "thinking": str(text)} if text.strip():
                    yield records.thought(text)
                case {"type": "tool_use", "id": str(call_id), "name": str(name)}:
                    arguments = block.get("input", {})
                    self._note_call(row, call_id, name, arguments)
                    data = {"name": name, "arguments": to_json(arguments), "call_id": call_id}
                    yield Entry("function_call", data)

    def _note_call(self, row: Json, call_id: str, name: str, arguments: Any) -> None:
        if name in ("Agent", "Task"):
            about = (name_in(arguments, key) for key in ("subagent_type", "description", "model"))
            kind, task, model = about
            launch = Launch(clean(call_id[:200]), kind, task, model, records.time_of(row))
            self.launches[call_id] = launch
        elif name == "SendMessage" and (to := self._by_agent_id.get(name_in(arguments, "to"))):
            to.instruction = name_in(arguments, "message", 4000)

    def _results(self, row: Json, blocks: Any) -> Iterator[Entry]:
        for block in blocks if isinstance(blocks, list) else ():
            match block:
                case {"type": "tool_result", "tool_use_id": str(call_id)}:
                    output = text_of(block.get("content"))
                    if launch := self.launches.get(call_id):
                        self._note_result(launch, row, output, bool(block.get("is_error")))
                    yield Entry("function_call_output", {"call_id": call_id, "output": output})

    def _note_result(self, launch: Launch, row: Json, output: str, is_error: bool) -> None:
        """Only the result tells whether it went to the background: that may be the default."""
        *_, in_text = "", *re.findall(r"agentId: (\w{1,200})", output)
        launch.answered = True
        launch.agent_id = name_in(row.get("toolUseResult"), "agentId") or in_text
        if launch.agent_id:
            self._by_agent_id[launch.agent_id] = launch
        if is_error:
            launch.end("failed", row, output or "The call failed.")
        elif not output.startswith("Async agent launched"):
            launch.end("completed", row)


def _input(text: str) -> Iterator[Entry]:
    """Much that has the role of a user was typed by nobody."""
    if text.startswith(("<command-name>", "<command-message>")):
        name, arguments = _tagged(text, "command-name"), _tagged(text, "command-args")
        data = {"kind": "command", "name": name.lstrip("/"), "arguments": arguments}
        yield Entry("slash_command", data)
    elif text.startswith("<task-notification>"):
        yield records.said(text, is_meta=True)
    elif text.startswith("[Request interrupted by user"):
        yield records.said(text, interrupted=True)
    elif text.strip() and not text.startswith("<local-command-"):
        yield records.said(text)


def _tagged(text: str, tag: str) -> str:
    return text.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0].strip()


def _spent(message: Json) -> Iterator[Spent]:
    """Each block of one answer is a row, and every one of them repeats the usage."""
    usage = message.get("usage")
    read = count_in(usage, "cache_read_input_tokens")
    written = count_in(usage, "cache_creation_input_tokens")
    tokens = (count_in(usage, "input_tokens") + read + written, count_in(usage, "output_tokens"))
    if any(tokens):
        spend = Spend("anthropic", name_in(message, "model") or "unknown", *tokens, read, written)
        yield Spent(name_in(message, "id"), spend)

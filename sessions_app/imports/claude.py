"""Parses Claude Code's transcripts."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from omnigent.core.text import Json, clean, to_json
from sessions_app import content
from sessions_app.imports import records
from sessions_app.imports.records import Entry, Header, Launch, Record, get_int, get_str, text_of
from sessions_app.models.usage import TokenUsage

MAX_FOREIGN_ROWS = 100
OUTCOMES = {"completed": "completed", "failed": "failed"}  # Any other is a cancellation.


def header(rows: Iterable[Json], stem: str, read_meta: Callable[[str], Json]) -> Header | None:
    """Identifies a transcript from its first message. `read_meta` reads a sub-agent's meta file."""
    session_id = ""
    for number, row in enumerate(rows):
        session_id = get_str(row, "sessionId") or session_id
        match row:
            case {"type": "user" | "assistant", "message": {"content": str() | list()}}:
                known = ("claude", session_id or clean(stem[:200]), get_str(row, "cwd", 4096))
                if not (agent_id := row.get("isSidechain") and get_str(row, "agentId")):
                    return Header(*known)
                meta = read_meta(f"agent-{agent_id}.meta.json")
                return Header(
                    *known,
                    id=agent_id,
                    depth=get_int(meta, "spawnDepth") or 1,
                    alias=get_str(meta, "toolUseId"),
                    kind=get_str(meta, "agentType"),
                    task=get_str(meta, "description"),
                )
        if number >= MAX_FOREIGN_ROWS and not session_id:
            break
    return None


class Reader:
    """Reads rows in file order, because `parentUuid` branches at parallel calls."""

    def __init__(self, header: Header) -> None:
        self.launches: dict[str, Launch] = {}
        self._by_agent_id: dict[str, Launch] = {}
        self._is_child = bool(header.id)
        self._tokens_after_compaction = 0

    def read(self, row: Json) -> Iterator[Record]:
        if row.get("isSidechain") and not self._is_child:
            return
        match row:
            case {"type": "assistant", "isApiErrorMessage": True, "message": {"content": blocks}}:
                yield records.error(text_of(blocks))
            case {"type": "assistant", "message": {"content": blocks} as message}:
                yield from self._answer(row, blocks)
                yield from _model_call(message)
            case {"type": "user", "isCompactSummary": True, "message": {"content": blocks}}:
                yield records.compaction(text_of(blocks), self._tokens_after_compaction)
            case {"type": "user", "message": {"content": blocks}}:
                yield from self._results(row, blocks)
                if not row.get("isMeta"):
                    yield from _input(text_of(blocks))
            case {"attachment": {"type": "queued_command", "prompt": blocks}}:
                yield from _input(text_of(blocks))  # It was sent while the agent was at work.
            case {"type": "system", "subtype": "compact_boundary", "compactMetadata": about}:
                self._tokens_after_compaction = get_int(about, "postTokens")
            case {"type": "queue-operation", "operation": "enqueue", "content": str(text)}:
                self._record_end(row, text)

    def _record_end(self, row: Json, notice: str) -> None:
        by_id = self._by_agent_id.get(_tag_text(notice, "task-id"))
        launch = by_id or self.launches.get(_tag_text(notice, "tool-use-id"))
        if launch and (status := _tag_text(notice, "status")):
            launch.end(OUTCOMES.get(status, "cancelled"), row)

    def _answer(self, row: Json, blocks: Any) -> Iterator[Entry]:
        for block in blocks if isinstance(blocks, list) else [{"type": "text", "text": blocks}]:
            match block:
                case {"type": "text", "text": str(text)} if text.strip():
                    yield Entry("message", content.assistant_message(text, "claude"))
                case {"type": "thinking", "thinking": str(text)} if text.strip():
                    yield records.reasoning(text)
                case {"type": "tool_use", "id": str(call_id), "name": str(name)}:
                    arguments = block.get("input", {})
                    self._record_call(row, call_id, name, arguments)
                    data = {"name": name, "arguments": to_json(arguments), "call_id": call_id}
                    yield Entry("function_call", data)

    def _record_call(self, row: Json, call_id: str, name: str, arguments: Any) -> None:
        if name in ("Agent", "Task"):
            about = (get_str(arguments, key) for key in ("subagent_type", "description", "model"))
            kind, task, model = about
            launch = Launch(clean(call_id[:200]), kind, task, model, records.time_of(row))
            self.launches[call_id] = launch
        elif name == "SendMessage" and (to := self._by_agent_id.get(get_str(arguments, "to"))):
            to.instruction = get_str(arguments, "message", 4000)

    def _results(self, row: Json, blocks: Any) -> Iterator[Entry]:
        for block in blocks if isinstance(blocks, list) else ():
            match block:
                case {"type": "tool_result", "tool_use_id": str(call_id)}:
                    output, is_error = text_of(block.get("content")), bool(block.get("is_error"))
                    if launch := self.launches.get(call_id):
                        self._record_result(launch, row, output, is_error)
                    yield records.call_output(call_id, output, is_error)

    def _record_result(self, launch: Launch, row: Json, output: str, is_error: bool) -> None:
        """Only the result shows that a sub-agent ran in the background, as it may by default."""
        *_, in_text = "", *re.findall(r"agentId: (\w{1,200})", output)
        launch.answered = True
        launch.agent_id = get_str(row.get("toolUseResult"), "agentId") or in_text
        if launch.agent_id:
            self._by_agent_id[launch.agent_id] = launch
        if is_error:
            launch.end("failed", row, output or "The call failed.")
        elif not output.startswith("Async agent launched"):
            launch.end("completed", row)


def _input(text: str) -> Iterator[Entry]:
    """Classifies a user row. Many are commands or notices that nobody typed."""
    if text.startswith(("<command-name>", "<command-message>")):
        name, arguments = _tag_text(text, "command-name"), _tag_text(text, "command-args")
        data = {"kind": "command", "name": name.lstrip("/"), "arguments": arguments}
        yield Entry("slash_command", data)
    elif text.startswith("<task-notification>"):
        yield records.user_message(text, is_meta=True)
    elif text.startswith("[Request interrupted by user"):
        yield records.user_message(text, interrupted=True)
    elif text.strip() and not text.startswith("<local-command-"):
        yield records.user_message(text)


def _tag_text(text: str, tag: str) -> str:
    return text.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0].strip()


def _model_call(message: Json) -> Iterator[records.ModelCall]:
    """Yields a message's usage. Each block of an answer is a row that repeats the same usage."""
    usage = message.get("usage")
    read = get_int(usage, "cache_read_input_tokens")
    written = get_int(usage, "cache_creation_input_tokens")
    tokens = (get_int(usage, "input_tokens") + read + written, get_int(usage, "output_tokens"))
    if any(tokens):
        spend = TokenUsage(
            "anthropic", get_str(message, "model") or "unknown", *tokens, read, written
        )
        yield records.ModelCall(get_str(message, "id"), spend)

"""Parses Codex's rollout files."""

import re
from collections.abc import Iterator
from typing import Any

from omnigent.core.text import Json, clean, to_json
from sessions_app import content
from sessions_app.imports import records
from sessions_app.imports.records import Entry, Header, Launch, Record, get_int, get_str, text_of
from sessions_app.models.usage import TokenUsage

INJECTED = ("<environment_context>", "<user_instructions>", "# AGENTS.md instructions")
NOTICES = ("<subagent_notification>", "<turn_aborted>", "Message Type: FINAL_ANSWER")
FAILURE_IN_HEADER = re.compile(
    r"^(Process exited with code|Exit code:) -?[1-9]|^Script failed", re.M
)


def header(first: Json) -> Header | None:
    meta = first.get("payload")
    if first.get("type") != "session_meta" or not (own_id := get_str(meta, "id")):
        return None
    match meta:
        case {"source": {"subagent": {"thread_spawn": spawn}}}:
            pass
        case _:
            spawn = meta
    workspace, parent_id = get_str(meta, "cwd", 4096), get_str(spawn, "parent_thread_id")
    if parent_id in ("", own_id):
        return Header("codex", own_id, workspace)
    root_id = get_str(meta, "session_id")
    return Header(
        "codex",
        parent_id if root_id in ("", own_id) else root_id,
        workspace,
        id=own_id,
        parent_id=parent_id,
        depth=get_int(spawn, "depth") or 1,
        alias=get_str(spawn, "agent_path"),
        kind=get_str(spawn, "agent_nickname"),
    )


class Reader:
    """Reads content from items, which are what the model saw. Events repeat the same content."""

    def __init__(self, header: Header) -> None:
        self.launches: dict[str, Launch] = {}
        self._start: int | None = None  # A forked child begins with a copy of its parent's rows.
        self._model = self._provider = "unknown"
        self._has_usage_records = False
        self._thread_id = header.id

    def read(self, row: Json) -> Iterator[Record]:
        if self._start is None:
            self._start = get_int(row.get("payload"), "subagent_history_start_ordinal")
            self._provider = get_str(row.get("payload"), "model_provider") or "openai"
        if get_int(row, "ordinal") < self._start:
            return
        match row:
            case {"type": "response_item", "metadata": {"compaction_output": True}}:
                pass  # The `compacted` row has it.
            case {"type": "response_item", "payload": dict(item)}:
                yield from self._item(row, item)
            case {"type": "event_msg", "payload": dict(event)}:
                yield from self._event(event)
            case {"type": "turn_context", "payload": context}:
                self._model = get_str(context, "model") or self._model
            case {"type": "token_usage_record", "payload": {"usage": usage} as record}:
                self._has_usage_records = True
                yield self._model_call(get_str(record, "response_id"), usage)
            case {"type": "compacted", "payload": {"message": str(summary)}}:
                yield records.compaction(summary)

    def _item(self, row: Json, item: Json) -> Iterator[Entry]:
        match item:
            case {"type": "message", "role": "assistant", "content": blocks}:
                if (text := text_of(blocks)).strip():
                    yield Entry("message", content.assistant_message(text, "codex"))
            case {"type": "message", "role": "user"} | {"type": "agent_message"}:
                text = text_of(item.get("content"))
                if text.strip() and not text.startswith(INJECTED):
                    marks = {"is_meta": True} if text.startswith(NOTICES) else {}
                    yield records.user_message(text, **marks)
            case {"type": "reasoning", "summary": blocks} if text_of(blocks):
                yield records.reasoning(text_of(blocks))
            case {"type": "function_call", "call_id": str(), "arguments": str(arguments)}:
                yield self._call(row, item, arguments)
            case {"type": "custom_tool_call", "call_id": str(), "input": str(script)}:
                yield self._call(row, item, to_json({"input": script}))
            case {"type": "function_call_output" | "custom_tool_call_output", "call_id": str(key)}:
                output = text_of(item.get("output"))
                if launch := self.launches.get(key):
                    _record_result(launch, row, output)
                refused = launch is not None and launch.status == "failed"
                yield records.call_output(key, output, refused or _reports_failure(output))

    def _call(self, row: Json, item: Json, arguments: str) -> Entry:
        name, space = get_str(item, "name") or "unknown", get_str(item, "namespace")
        if name == "spawn_agent":
            given = records.parse(arguments)
            task = get_str(given, "task_name") or get_str(given, "message")
            self.launches[item["call_id"]] = Launch(
                clean(item["call_id"][:200]),
                get_str(given, "agent_type"),
                task,
                get_str(given, "model"),
                records.time_of(row),
            )
        name = f"{space}__{name}" if space.startswith("mcp__") else name
        data = {"name": name, "arguments": arguments, "call_id": item["call_id"]}
        return Entry("function_call", data)

    def _event(self, event: Json) -> Iterator[Record]:
        match event:
            case {"type": "task_started"}:
                yield records.Progress(None)
            case {"type": "task_complete", "error": {"message": str(message)}}:
                yield from (records.error(message), records.Progress("failed"))
            case {"type": "task_complete"}:
                yield records.Progress("completed")
            case {"type": "turn_aborted"}:
                yield records.Progress("cancelled")
            case {"type": "token_count", "info": {"last_token_usage": usage} as info}:
                if not self._has_usage_records:  # These events repeat, so their total is the key.
                    total = get_int(info.get("total_token_usage"), "total_tokens")
                    yield self._model_call(f"{self._thread_id}/{total}", usage)

    def _model_call(self, key: str, usage: Any) -> records.ModelCall:
        kinds = ("input", "output", "cached_input", "cache_write_input")
        read, written, *cached = (get_int(usage, f"{kind}_tokens") for kind in kinds)
        return records.ModelCall(
            key, TokenUsage(self._provider, self._model, read, written, cached[0], cached[1])
        )


def _reports_failure(output: str) -> bool:
    """An output's row has no status, but Codex writes one in a header above what a tool printed."""
    header, found, _ = output.partition("\nOutput:\n")
    return bool(found and FAILURE_IN_HEADER.search(header))


def _record_result(launch: Launch, row: Json, output: str) -> None:
    """Records the result of `spawn_agent`. An output that names no agent means that it failed."""
    receipt, launch.answered = records.parse(output), True
    launch.agent_id, launch.path = get_str(receipt, "agent_id"), get_str(receipt, "task_name")
    if not launch.agent_id and not launch.path:
        launch.end("failed", row, output or "The call failed.")

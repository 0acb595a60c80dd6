"""Codex's rollout files."""

from collections.abc import Iterator
from typing import Any

from omnigent.core.text import Json, clean, to_json
from sessions_app import content
from sessions_app.imports import records
from sessions_app.imports.records import (
    Entry,
    Heading,
    Launch,
    Progress,
    Record,
    Spent,
    count_in,
    name_in,
    text_of,
)
from sessions_app.imports.sources import parse
from sessions_app.spend import Spend

INJECTED = ("<environment_context>", "<user_instructions>", "# AGENTS.md instructions")
NOTICES = ("<subagent_notification>", "<turn_aborted>", "Message Type: FINAL_ANSWER")


def heading(first: Json) -> Heading | None:
    meta = first.get("payload")
    if first.get("type") != "session_meta" or not (own_id := name_in(meta, "id")):
        return None
    match meta:
        case {"source": {"subagent": {"thread_spawn": spawn}}}:
            pass
        case _:
            spawn = meta
    workspace, parent_id = name_in(meta, "cwd", 4096), name_in(spawn, "parent_thread_id")
    if parent_id in ("", own_id):
        return Heading("codex", own_id, workspace)
    root_id = name_in(meta, "session_id")
    return Heading(
        "codex",
        parent_id if root_id in ("", own_id) else root_id,
        workspace,
        id=own_id,
        parent_id=parent_id,
        depth=count_in(spawn, "depth") or 1,
        alias=name_in(spawn, "agent_path"),
        kind=name_in(spawn, "agent_nickname"),
    )


class Reader:
    """Content is there twice, as items and as events. This reads the items: what the model saw."""

    def __init__(self, heading: Heading) -> None:
        self.launches: dict[str, Launch] = {}
        self._start: int | None = None  # A forked child begins with a copy of its parent's rows.
        self._model = self._provider = "unknown"
        self._has_usage_records = False
        self._thread_id = heading.id

    def read(self, row: Json) -> Iterator[Record]:
        if self._start is None:
            self._start = count_in(row.get("payload"), "subagent_history_start_ordinal")
            self._provider = name_in(row.get("payload"), "model_provider") or "openai"
        if count_in(row, "ordinal") < self._start:
            return
        match row:
            case {"type": "response_item", "metadata": {"compaction_output": True}}:
                pass  # The `compacted` row has it.
            case {"type": "response_item", "payload": dict(item)}:
                yield from self._item(row, item)
            case {"type": "event_msg", "payload": dict(event)}:
                yield from self._event(event)
            case {"type": "turn_context", "payload": context}:
                self._model = name_in(context, "model") or self._model
            case {"type": "token_usage_record", "payload": {"usage": usage} as record}:
                self._has_usage_records = True
                yield self._spent(name_in(record, "response_id"), usage)
            case {"type": "compacted", "payload": {"message": str(summary)}}:
                yield records.summed_up(summary)

    def _item(self, row: Json, item: Json) -> Iterator[Entry]:
        match item:
            case {"type": "message", "role": "assistant", "content": blocks}:
                if (text := text_of(blocks)).strip():
                    yield Entry("message", content.assistant_message(text, "codex"))
            case {"type": "message", "role": "user"} | {"type": "agent_message"}:
                text = text_of(item.get("content"))
                if text.strip() and not text.startswith(INJECTED):
                    marks = {"is_meta": True} if text.startswith(NOTICES) else {}
                    yield records.said(text, **marks)
            case {"type": "reasoning", "summary": blocks} if text_of(blocks):
                yield records.thought(text_of(blocks))
            case {"type": "function_call", "call_id": str(), "arguments": str(arguments)}:
                yield self._call(row, item, arguments)
            case {"type": "custom_tool_call", "call_id": str(), "input": str(script)}:
                yield self._call(row, item, to_json({"input": script}))
            case {"type": "function_call_output" | "custom_tool_call_output", "call_id": str(key)}:
                output = text_of(item.get("output"))
                if launch := self.launches.get(key):
                    _note_result(launch, row, output)
                yield Entry("function_call_output", {"call_id": key, "output": output})

    def _call(self, row: Json, item: Json, arguments: str) -> Entry:
        name, space = name_in(item, "name") or "unknown", name_in(item, "namespace")
        if name == "spawn_agent":
            given = parse(arguments)
            task = name_in(given, "task_name") or name_in(given, "message")
            self.launches[item["call_id"]] = Launch(
                clean(item["call_id"][:200]),
                name_in(given, "agent_type"),
                task,
                name_in(given, "model"),
                records.time_of(row),
            )
        name = f"{space}__{name}" if space.startswith("mcp__") else name
        data = {"name": name, "arguments": arguments, "call_id": item["call_id"]}
        return Entry("function_call", data)

    def _event(self, event: Json) -> Iterator[Record]:
        match event:
            case {"type": "task_started"}:
                yield Progress(None)
            case {"type": "task_complete", "error": {"message": str(message)}}:
                yield from (records.failed(message), Progress("failed"))
            case {"type": "task_complete"}:
                yield Progress("completed")
            case {"type": "turn_aborted"}:
                yield Progress("cancelled")
            case {"type": "token_count", "info": {"last_token_usage": usage} as info}:
                if not self._has_usage_records:  # These repeat, but then so does their total.
                    total = count_in(info.get("total_token_usage"), "total_tokens")
                    yield self._spent(f"{self._thread_id}/{total}", usage)

    def _spent(self, key: str, usage: Any) -> Spent:
        kinds = ("input", "output", "cached_input", "cache_write_input")
        read, written, *cached = (count_in(usage, f"{kind}_tokens") for kind in kinds)
        return Spent(key, Spend(self._provider, self._model, read, written, cached[0], cached[1]))


def _note_result(launch: Launch, row: Json, output: str) -> None:
    """An output that names no agent is a refusal."""
    receipt, launch.answered = parse(output), True
    launch.agent_id, launch.path = name_in(receipt, "agent_id"), name_in(receipt, "task_name")
    if not launch.agent_id and not launch.path:
        launch.end("failed", row, output or "The call failed.")

"""Finds the part of a request that a provider rejects, and gets an answer without it.

What is stored is sent again in every later turn, so one bad file, schema or signature would end
the session. Providers word their errors in too many ways to rely on, so the request is repeated
with one suspect after another left out. A rejected request costs nothing, and the first one that
is accepted gives the answer.
"""

import re
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from omnigent.core.text import to_json
from runners.harnesses import tool_schemas
from runners.harnesses.base import (
    Answer,
    Attachment,
    Entry,
    Listener,
    Message,
    ModelError,
    Native,
    Omission,
    Request,
    ToolOutput,
    ToolSchema,
)

REJECTED = {"invalid_request", "attachment_refused", "reasoning_refused"}
# Servers also answer these for a kind of file that they cannot read: llama.cpp 500, OpenRouter 404.
FILE_ERRORS = {("provider_error", 500), ("model_not_found", 404)}
MAX_TRIED_ALONE = 4  # Of each kind of suspect, which limits the requests that a bad option costs.
SAFE_DESCRIPTION = 1024  # Characters. Some servers allow a tool no more.
NO_TEXT = "[This was left out, because the model's provider refused it.]"
# Stands for all earlier reasoning. It is remembered by `Native.afresh`, and is not reported.
REASONING = Omission("reasoning", "", "", "")

Suspects = list[Omission]


def answer(request: Request, listener: Listener, ask: Callable[[Request], Answer]) -> Answer:
    """Returns `ask(request)`, with as little left out as it takes. Else raises the first error."""
    request = without_refused(request)
    try:
        return ask(request)
    except ModelError as error:
        rejection = error
    if rejection.retryable:  # Its retries are used up, and the server may simply be down.
        once = request.executor.retry.model_copy(update={"max_retries": 0})
        request = replace(request, executor=request.executor.model_copy(update={"retry": once}))
    candidates = list(dict.fromkeys(map(tuple, filter(None, _candidates(request, rejection)))))
    for number, suspects in enumerate(candidates, 1):
        listener.retrying(number, len(candidates) + 1, 0, rejection)
        try:
            return _with_omissions(ask(_without(request, suspects)), suspects)
        except ModelError as error:
            if error.code not in (*REJECTED, rejection.code):
                raise
    raise rejection


def without_refused(request: Request) -> Request:
    """Leave out what this model has refused earlier in the session."""
    history = request.history
    for at in reversed(range(len(history))):
        if isinstance(entry := history[at], Native) and entry.afresh:
            request = replace(request, history=[*_without_native(history[:at]), *history[at:]])
            break
    known = [each for each in request.omitted if each.model == request.executor.model]
    return _without(request, known) if known else request


def history_without(history: Sequence[Entry], omitted: Collection[Omission]) -> list[Entry]:
    """Put a note in the place of each attachment and text in `omitted`."""
    notes = {each.key: each.message for each in omitted if each.kind == "attachment"}
    texts = {each.key for each in omitted if each.kind == "text"}
    result: list[Entry] = []
    for at, entry in enumerate(history):
        if isinstance(entry, ToolOutput) and entry.item_id in texts:
            result.append(ToolOutput(entry.call_id, NO_TEXT))
        elif isinstance(entry, Message) and entry.item_id in texts:
            result.append(Message(entry.role, [NO_TEXT]))
        elif isinstance(entry, Message) and notes:
            parts = [
                f"[{notes[key]}]" if (key := _part_key(entry, at, index)) in notes else part
                for index, part in enumerate(entry.parts)
            ]
            result.append(replace(entry, parts=parts))
        else:
            result.append(entry)
    return result


def tool_omission(request: Request, tool: ToolSchema, reason: str) -> Omission:
    message = f"The tool {tool.name} was left out, because {reason}"
    return Omission("tool", _tool_key(tool), request.executor.model or "", message)


def with_tool_notes(instructions: str, omitted: Collection[Omission]) -> str:
    notes = [f"[System: {each.message}]" for each in omitted if each.kind == "tool"]
    return "\n\n".join(filter(None, [instructions, *notes]))


def _candidates(request: Request, error: ModelError) -> Iterator[Suspects]:
    """What to leave out, starting with the least and the likeliest."""
    if error.code not in REJECTED and (error.code, error.status) not in FILE_ERRORS:
        return
    model, reason = request.executor.model or "", f" It said: {error.provider_message}"
    refused = f"{model} refused it.{reason if error.provider_message else ''}"
    files: Suspects = []
    by_type: dict[str, Suspects] = {}
    for key, file in _attachments(request.history):
        message = f"{file.filename} cannot be shown, because {refused}"
        files.append(Omission("attachment", key, model, message))
        by_type.setdefault(file.content_type.partition("/")[0], []).append(files[-1])
    file_sets = [*_each_alone(files), *by_type.values(), files]
    if error.code not in REJECTED or request.host:  # A program keeps its own reasoning and tools.
        yield from file_sets
        return

    has_reasoning = any(isinstance(entry, Native) and entry.payload for entry in request.history)
    reasoning = [REASONING] if has_reasoning else []
    if error.code == "attachment_refused":
        yield from [*file_sets, reasoning]
    else:
        yield from [reasoning, *file_sets]
    tools = _suspect_tools(request, error)
    simplified = [
        Omission(
            "schema",
            _tool_key(tool),
            model,
            f"The schema of the tool {tool.name} was simplified, because {refused}",
        )
        for tool in tools
        if _simplified(tool) != tool
    ]
    yield from [*_each_alone(simplified), simplified]
    if len(request.tools) > 1:  # A model that takes no tools at all is a mistake in the agent file.
        yield from _each_alone([tool_omission(request, tool, refused) for tool in tools])
    texts = [
        Omission(
            "text", key, model, f"An earlier message or output was left out, because {refused}"
        )
        for key in request.rejected_items
    ]
    yield from [*_each_alone(texts), texts]
    yield from [reasoning + files, reasoning + files + simplified + texts]


def _suspect_tools(request: Request, error: ModelError) -> list[ToolSchema]:
    """The tools that have more than a basic definition, and those that the error names."""
    tools = [tool for tool in request.tools if not tool.built_in]
    words = set(re.findall(r"[\w.-]*\w", error.provider_message))
    named = [tool for tool in tools if tool.name in words]
    unusual = [tool for tool in tools if tool.name not in words and _simplified(tool) != tool]
    return unusual + named  # The last is tried first.


def _each_alone(suspects: Suspects) -> list[Suspects]:
    return [[each] for each in reversed(suspects[-MAX_TRIED_ALONE:])]


def _attachments(history: Sequence[Entry]) -> Iterator[tuple[str, Attachment]]:
    for at, entry in enumerate(history):
        for index, part in enumerate(entry.parts if isinstance(entry, Message) else ()):
            if isinstance(part, Attachment):
                yield _part_key(entry, at, index), part


def _part_key(entry: Entry, at: int, index: int) -> str:
    return f"{getattr(entry, 'item_id', '') or at}/{index}"


def _tool_key(tool: ToolSchema) -> str:
    """Changes with the definition, so that a tool is offered again once it has been fixed."""
    return f"{tool.name}/{zlib.crc32(to_json([tool.description, tool.parameters]).encode())}"


def _simplified(tool: ToolSchema) -> ToolSchema:
    with suppress(ValueError):  # Such a tool is left out when the request is prepared.
        normalized = tool_schemas.normalize(tool.parameters)
        basic = tool_schemas.simplify(normalized)
        if basic != normalized or len(tool.description) > SAFE_DESCRIPTION:
            return replace(tool, description=tool.description[:SAFE_DESCRIPTION], parameters=basic)
    return tool


def _without(request: Request, omitted: Collection[Omission]) -> Request:
    history = history_without(request.history, omitted)
    by_key = {each.key: each for each in omitted}
    tools, dropped = [], []
    for tool in request.tools:
        omission = by_key.get(_tool_key(tool))
        if omission and omission.kind == "tool":
            dropped.append(omission)
        else:
            tools.append(_simplified(tool) if omission else tool)
    return replace(
        request,
        history=_without_native(history) if REASONING in omitted else history,
        tools=tools,
        instructions=with_tool_notes(request.instructions, dropped),
    )


def _without_native(history: Sequence[Entry]) -> list[Entry]:
    return [entry for entry in history if not isinstance(entry, Native)]


def _with_omissions(result: Answer, suspects: Sequence[Omission]) -> Answer:
    first = next((entry for entry in result.output if isinstance(entry, Native)), None)
    output = list(result.output)
    if first and REASONING in suspects:
        output[output.index(first)] = replace(first, afresh=True)
    reported = [each for each in suspects if each != REASONING]
    return replace(result, output=output, omitted=[*result.omitted, *reported])

"""The Responses API. A response is a run, and `previous_response_id` continues its session."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import Annotated, Any, Literal

from django.contrib.auth.models import User
from pydantic import BeforeValidator, Field

from omnigent.core.errors import NotFound
from omnigent.core.text import Json
from sessions_app.accounts.access import Level
from sessions_app.agents.spec import Effort
from sessions_app.api.openai_api.parameters import OpenAiFormat, OpenAiMessage, Request, Shape
from sessions_app.api.parsing import MAX_ENTRIES
from sessions_app.models import Dispatch, OpenAiRequest
from sessions_app.runs import progress, results
from sessions_app.wire.answers import Open

PREFIX = "resp_"
_MESSAGE_PREFIX, _REASONING_PREFIX = "msg_", "rs_"
_STATUSES = {
    "queued": "queued",
    "running": "in_progress",
    "needs_input": "in_progress",
    "completed": "completed",
    "cancelled": "cancelled",
}


def _text_as_message(given: Any) -> Any:
    return [{"role": "user", "content": given}] if isinstance(given, str) else given


class ResponseText(Shape):
    format: OpenAiFormat | None = None


class ResponseReasoning(Shape):
    effort: Effort | None = None


class ResponseRequest(Request):
    input: Annotated[
        list[OpenAiMessage],
        Field(max_length=MAX_ENTRIES),
        BeforeValidator(_text_as_message, json_schema_input_type=str | list[OpenAiMessage]),
    ]
    instructions: str | None = None
    previous_response_id: str | None = Field(None, max_length=200)
    background: bool | None = None
    text: ResponseText | None = None
    reasoning: ResponseReasoning | None = None
    stream_options: Json | None = None

    def output_schema(self) -> Json | None:
        wanted = self.text and self.text.format
        return wanted.output_schema("text.format") if wanted else None

    def repeated(self) -> Json:
        """The parameters that the response shows again."""
        shown = {"instructions", "previous_response_id", "background", "store", "metadata"}
        return self.model_dump(include=shown, exclude_none=True)


class OpenAiResponse(Open):
    id: str = Field(description="`resp_` and the id of the run.")
    object: Literal["response"]
    created_at: int
    model: str
    status: Literal["queued", "in_progress", "completed", "failed", "cancelled"]
    output: list[Json]
    error: Json | None
    usage: Json | None


def request_of(run_id: str) -> OpenAiRequest:
    """A run that was started in another way has an empty one."""
    return OpenAiRequest.objects.filter(run=run_id).first() or OpenAiRequest()


def find(user: User, response_id: str, needed: Level = Level.READ) -> Dispatch:
    run = results.find(user, response_id.removeprefix(PREFIX), needed)
    if request_of(run.id).parameters.get("store") is False:
        raise NotFound(f"Response {response_id} was created with `store: false`.")
    return run


def resolve_references(user: User, items: list[OpenAiMessage]) -> Iterator[OpenAiMessage]:
    """Clients such as Vercel's AI SDK send the id of an earlier answer in place of its text."""
    for index, item in enumerate(items):
        item_id = item.id or ""
        if item.type != "item_reference":
            yield item
        elif item_id.startswith(_REASONING_PREFIX):
            yield OpenAiMessage(type="reasoning")
        elif (answer := _stored_answer(user, item_id)) is not None:
            yield OpenAiMessage.model_validate({"role": "assistant", "content": answer})
        else:
            param = f"input[{index}]"
            raise NotFound(f"{param}: no stored response has the item {item_id!r}.", param=param)


def _stored_answer(user: User, item_id: str) -> str | None:
    with suppress(NotFound):
        run = find(user, item_id.removeprefix(_MESSAGE_PREFIX))
        return run.result if run.state == Dispatch.State.COMPLETED else None
    return None


class ResponseFormat:
    """Progress is the summary of a reasoning item, which comes before the message."""

    def __init__(self, run: Json, base_url: str) -> None:
        self._run, self._base_url = run, base_url
        self._parameters = request_of(run["id"]).parameters
        self._numbers = count()
        self._streamed: list[str] = []
        item_id = _REASONING_PREFIX + run["id"]
        self._in_summary = {"item_id": item_id, "output_index": 0, "summary_index": 0}

    def whole(self, run: Json) -> Json:
        has_ended = run["finished_at"] is not None
        status = _STATUSES.get(run["status"], "failed" if has_ended else "in_progress")
        summary = "".join(self._streamed) or self._what_it_waits_for(run)
        output = [self._reasoning(summary)] if summary else []
        if status == "completed":
            output.append(self._message(run["output_text"]))
        return {
            "id": PREFIX + run["id"],
            "object": "response",
            "created_at": run["created_at"],
            "completed_at": run["finished_at"] if status == "completed" else None,
            "model": run["agent"],
            "status": status,
            "output": output,
            "error": _error(run) if status == "failed" else None,
            "incomplete_details": None,
            "usage": _usage(run) if has_ended else None,
            "tools": [],
            "tool_choice": "auto",
            "parallel_tool_calls": True,
            **self._parameters,
        }

    def opening(self) -> bytes:
        unfinished: Json = {"output": [], "error": None, "usage": None, "completed_at": None}
        response = self.whole(self._run) | unfinished | {"status": "in_progress"}
        return b"".join(
            [
                self._event("response.created", response=response),
                self._event("response.in_progress", response=response),
                self._event("response.output_item.added", output_index=0, item=self._reasoning("")),
                self._summary_event("part.added", part=_summary_part("")),
            ]
        )

    def progress(self, text: str) -> bytes:
        self._streamed.append(text)
        return self._summary_event("text.delta", delta=text)

    def result(self, run: Json) -> bytes:
        text, summary = run["output_text"], "".join(self._streamed)
        message = self._message(text)
        empty = message | {"status": "in_progress", "content": []}
        place = {"item_id": message["id"], "output_index": 1, "content_index": 0}
        return b"".join(
            [
                self._summary_event("text.done", text=summary),
                self._summary_event("part.done", part=_summary_part(summary)),
                self._event(
                    "response.output_item.done", output_index=0, item=self._reasoning(summary)
                ),
                self._event("response.output_item.added", output_index=1, item=empty),
                self._event("response.content_part.added", **place, part=_text_part("")),
                self._event("response.output_text.delta", **place, delta=text, logprobs=[]),
                self._event("response.output_text.done", **place, text=text, logprobs=[]),
                self._event("response.content_part.done", **place, part=_text_part(text)),
                self._event("response.output_item.done", output_index=1, item=message),
                self._event("response.completed", response=self.whole(run)),
            ]
        )

    def failure(self, run: Json, error: Json) -> bytes:
        """Clients raise an exception at the key `error`, and not at `response.failed`."""
        has_failed = run["finished_at"] is not None and run["error"]
        failed = self._event("response.failed", response=self.whole(run)) if has_failed else b""
        cause = {key: error["error"][key] for key in ("code", "message", "param")}
        return failed + self._event("error", **cause, **error)

    def _what_it_waits_for(self, run: Json) -> str:
        if run["error"] and run["finished_at"] is None:
            return progress.why_no_result(run)
        asked = run["pending_elicitations"]
        return "\n\n".join(progress.request_line(each, self._base_url) for each in asked)

    def _reasoning(self, summary: str) -> Json:
        parts = [_summary_part(summary)] if summary else []
        return {"id": self._in_summary["item_id"], "type": "reasoning", "summary": parts}

    def _message(self, text: str) -> Json:
        return {
            "id": _MESSAGE_PREFIX + self._run["id"],
            "type": "message",
            "role": "assistant",
            "status": "completed",
            "content": [_text_part(text)],
        }

    def _summary_event(self, name: str, **fields: object) -> bytes:
        return self._event(f"response.reasoning_summary_{name}", **self._in_summary, **fields)

    def _event(self, name: str, **fields: object) -> bytes:
        data = {"type": name, "sequence_number": next(self._numbers), **fields}
        return f"event: {name}\ndata: {json.dumps(data)}\n\n".encode()


def _summary_part(text: str) -> Json:
    return {"type": "summary_text", "text": text}


def _text_part(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


def _error(run: Json) -> Json:
    """OpenAI's list of codes is closed, so the message names the run's own status."""
    code = "invalid_prompt" if run["status"] == "denied" else "server_error"
    return {"code": code, "message": progress.why_no_result(run)}


def _usage(run: Json) -> Json:
    return {
        **{key: run["usage"][key] for key in ("input_tokens", "output_tokens", "total_tokens")},
        # Clients require these, and a run does not count them apart.
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }

"""Chat Completions. Each call is a run in a new session, which gets the earlier messages."""

import json
from typing import Literal

from pydantic import Field

from omnigent.core.text import Json
from sessions_app.agents.spec import Effort
from sessions_app.api.openai_api.parameters import (
    OpenAiFormat,
    OpenAiMessage,
    Request,
    Shape,
    read_conversation,
)
from sessions_app.api.parsing import MAX_ENTRIES
from sessions_app.api.streaming.subscription import DONE
from sessions_app.runs.starting import NewRun
from sessions_app.wire.answers import Answer


class ChatStreamOptions(Shape):
    include_usage: bool | None = None


class ChatRequest(Request):
    messages: list[OpenAiMessage] = Field(max_length=MAX_ENTRIES)
    response_format: OpenAiFormat | None = None
    reasoning_effort: Effort | None = None
    stream_options: ChatStreamOptions | None = None

    def to_run(self) -> NewRun:
        conversation, wanted = read_conversation(self.messages, "messages"), self.response_format
        return self.new_run(
            conversation,
            instructions=conversation.system_text,
            output_schema=wanted.output_schema("response_format") if wanted else None,
            reasoning_effort=self.reasoning_effort,
        )


class ChatCompletion(Answer):
    id: str = Field(description="`chatcmpl-` and the id of the run.")
    object: Literal["chat.completion"]
    created: int
    model: str
    choices: list[Json]
    usage: Json


class ChatFormat:
    def __init__(self, run: Json, request: ChatRequest) -> None:
        self._head = {
            "id": f"chatcmpl-{run['id']}",
            "created": run["created_at"],
            "model": run["agent"],
        }
        self._streams_usage = bool(request.stream_options and request.stream_options.include_usage)

    def whole(self, run: Json) -> Json:
        message = {"role": "assistant", "content": run["output_text"], "refusal": None}
        choice = {"index": 0, "message": message, "finish_reason": "stop", "logprobs": None}
        return self._head | {"object": "chat.completion", "choices": [choice], "usage": _usage(run)}

    def opening(self) -> bytes:
        return self._delta({"role": "assistant"})

    def progress(self, text: str) -> bytes:
        return self._delta({"reasoning_content": text})

    def result(self, run: Json) -> bytes:
        usage = self._chunk(choices=[], usage=_usage(run)) if self._streams_usage else b""
        return self._delta({"content": run["output_text"]}) + self._delta({}, "stop") + usage + DONE

    def failure(self, run: Json, error: Json) -> bytes:
        return _event(error)

    def _delta(self, delta: Json, finish_reason: str | None = None) -> bytes:
        return self._chunk(choices=[{"index": 0, "delta": delta, "finish_reason": finish_reason}])

    def _chunk(self, **fields: object) -> bytes:
        return _event(self._head | {"object": "chat.completion.chunk"} | fields)


def _event(data: Json) -> bytes:
    return f"data: {json.dumps(data)}\n\n".encode()


def _usage(run: Json) -> Json:
    used = run["usage"]
    return {
        "prompt_tokens": used["input_tokens"],
        "completion_tokens": used["output_tokens"],
        "total_tokens": used["total_tokens"],
    }

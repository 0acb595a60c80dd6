"""What both kinds of request have in common: their parameters and their messages."""

import base64
import io
import mimetypes
from collections.abc import Iterable
from typing import Annotated, Any, Literal, NamedTuple, Self
from urllib.parse import unquote_to_bytes

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from omnigent.core.errors import Invalid
from omnigent.core.text import Json
from sessions_app.api.openai_api.errors import unsupported
from sessions_app.api.parsing import MAX_ENTRIES
from sessions_app.runs.starting import Message, NewRun
from sessions_app.workspaces.attachments import Upload

# These tune sampling, caching or a vendor's accounting. The agent's file decides such things.
IGNORED = {
    *("temperature", "top_p", "top_k", "min_p", "seed", "logit_bias", "verbosity", "prediction"),
    *("frequency_penalty", "presence_penalty", "repetition_penalty", "parallel_tool_calls"),
    *("max_tokens", "max_completion_tokens", "max_output_tokens", "truncation"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"),
    *("service_tier", "user", "safety_identifier"),
}
# Clients send these by default, and they ask for nothing.
NEUTRAL: dict[str, tuple[Any, ...]] = {
    "n": (1,),
    "tool_choice": ("auto", "none"),
    "function_call": ("auto", "none"),
    "modalities": (["text"],),
    "include": (["reasoning.encrypted_content"],),
}
OWN_TOOLS = "an agent calls the tools in its own file."
_ADVICE = {
    **dict.fromkeys(("tools", "tool_choice", "functions", "function_call"), OWN_TOOLS),
    "web_search_options": OWN_TOOLS,
    "prompt_cache_options": "`prewarm` would run the whole team.",
    "n": "a run has one result.",
    "conversation": "use previous_response_id.",
}


class Shape(BaseModel):
    model_config = ConfigDict(defer_build=True, strict=True)


class OpenAiFile(Shape):
    filename: str | None = Field(None, max_length=1000)
    file_data: str | None = None


class OpenAiImage(Shape):
    url: str


class OpenAiPart(OpenAiFile):
    """A part of a message, in the form of either API."""

    type: str
    text: str | None = None
    refusal: str | None = None
    image_url: OpenAiImage | str | None = None
    file: OpenAiFile | None = None


def _text_as_part(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


class OpenAiMessage(Shape):
    type: str = "message"
    id: str | None = Field(default=None, max_length=200)
    role: str | None = None
    content: Annotated[
        list[OpenAiPart],
        Field(max_length=MAX_ENTRIES),
        BeforeValidator(_text_as_part, json_schema_input_type=str | list[OpenAiPart] | None),
    ] = []
    tool_calls: list[Json] | None = None


class OpenAiFormat(Shape):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: Json | None = None  # Chat Completions nests the schema here.
    schema_: Json | None = Field(None, alias="schema")

    def output_schema(self, param: str) -> Json | None:
        if self.type != "json_schema":
            return {"type": "object"} if self.type == "json_object" else None
        schema = self.json_schema.get("schema") if self.json_schema else self.schema_
        if not isinstance(schema, dict):
            raise Invalid(f"{param}: the type json_schema needs a `schema`.", param=param)
        return schema


class Conversation(NamedTuple):
    system_text: str
    history: list[Message]
    last: Message


class Request(Shape):
    model_config = ConfigDict(extra="allow")

    model: str = Field(max_length=200, description="An agent's name or id.")
    stream: bool | None = None
    store: bool | None = None
    metadata: dict[str, str] | None = Field(None, max_length=16)

    @classmethod
    def read(cls, data: Any) -> Self:
        """Raises `Invalid`, with the parameter's name as `param`."""
        try:
            request = cls.model_validate(data)
        except ValidationError as error:
            problem = error.errors()[0]
            path = (f"[{key}]" if isinstance(key, int) else f".{key}" for key in problem["loc"])
            param = "".join(path).removeprefix(".")[:200] or None
            raise Invalid(f"{param or 'The body'}: {problem['msg']}.", param=param) from None
        for name, value in (request.model_extra or {}).items():
            if not _may_be_ignored(name, value):
                raise unsupported(name[:200], _ADVICE.get(name, "leave it out."))
        return request

    def new_run(self, conversation: Conversation, **fields: Any) -> NewRun:
        labels = {f"metadata.{key}": value for key, value in (self.metadata or {}).items()}
        return NewRun(
            conversation.last.text,
            agent=self.model,
            files=conversation.last.files,
            history=conversation.history,
            session_fields={"labels": labels},
            **fields,
        )


def _may_be_ignored(name: str, value: Any) -> bool:
    if name == "web_search_options":  # An empty object turns the search on.
        return value is None
    if name == "prompt_cache_options":  # A caller that only warms a cache expects no run.
        return not (isinstance(value, dict) and value.get("prewarm"))
    return not value or name in IGNORED or value in NEUTRAL.get(name, ())


def read_conversation(given: Iterable[OpenAiMessage], param: str) -> Conversation:
    system_texts: list[str] = []
    messages: list[Message] = []
    for index, each in enumerate(given):
        where = f"{param}[{index}]"
        if each.type == "reasoning":  # The progress of an earlier response.
            continue
        if each.type != "message" or each.tool_calls or each.role in ("tool", "function"):
            raise unsupported(where, f"only messages can be sent, and {OWN_TOOLS}")
        text, files = _read_parts(each, where)
        if each.role in ("system", "developer"):
            system_texts.append(text)
        elif each.role == "user":
            messages.append(Message("user", text, files))
        elif each.role == "assistant":
            messages.append(Message("assistant", text))
        else:
            problem = "must be system, developer, user or assistant"
            raise Invalid(f"{where}.role {problem}.", param=f"{where}.role")
    if not messages or messages[-1].role != "user":
        raise Invalid(f"{param} must end with a message from the user.", param=param)
    history = [each for each in messages[:-1] if each.text.strip() or each.files]
    return Conversation(paragraphs(*system_texts), history, messages[-1])


def paragraphs(*texts: str | None) -> str:
    return "\n\n".join(text for text in texts if text and text.strip())


def _read_parts(message: OpenAiMessage, param: str) -> tuple[str, list[Upload]]:
    texts, files = [], []
    for index, part in enumerate(message.content):
        where = f"{param}.content[{index}]"
        if part.type in ("text", "input_text", "output_text", "refusal"):
            texts.append(part.text or part.refusal or "")
        elif message.role != "user":
            raise unsupported(where, "only a user's message can have more than text.")
        elif part.type in ("image_url", "input_image"):
            url = part.image_url.url if isinstance(part.image_url, OpenAiImage) else part.image_url
            files.append(_upload(url, None, where))
        elif part.type in ("file", "input_file"):
            file = part.file or part
            files.append(_upload(file.file_data, file.filename, where))
        else:
            raise unsupported(where, "send text, an image or a file.")
    return "\n".join(texts), files


def _upload(source: str | None, filename: str | None, param: str) -> Upload:
    """`source` is a data URL, or Base64 alone."""
    if source is None or source[:8].lower().startswith(("http://", "https://")):
        raise unsupported(param, "send the content as a data: URL. No URL or file id is fetched.")
    header, encoded = ";base64", source
    if source[:5].lower() == "data:":
        header, _, encoded = source[5:].partition(",")
    try:
        if header.lower().endswith(";base64"):
            data = base64.b64decode("".join(encoded.split()), validate=True)
        else:
            data = unquote_to_bytes(encoded)
    except ValueError:
        raise Invalid(f"{param} is not valid Base64.", param=param) from None
    content_type = header.partition(";")[0]
    name = filename or f"attachment{mimetypes.guess_extension(content_type) or ''}"
    return Upload(name, content_type, len(data), io.BytesIO(data))

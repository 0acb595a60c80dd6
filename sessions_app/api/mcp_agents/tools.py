"""The tools that `/mcp/agents` offers: their names, their arguments and their results."""

import hashlib
from typing import Any, Self

from mcp import types
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from omnigent.core.errors import Invalid
from omnigent.core.text import Json
from sessions_app.api.runs import MAX_WAIT_SECONDS
from sessions_app.runs.progress import request_line, why_no_result

START, WAIT, CANCEL = "start_run", "wait_for_run", "cancel_run"
DEFAULT_WAIT_SECONDS = 50  # Many clients give up on a call after a minute.
NAME_LENGTH = 40  # Clients add a prefix, and some models take only 64 characters.
INSTRUCTIONS = (
    "Each ask_ tool gives a task to a team of agents, and returns its final answer. The team sees "
    f"only what you send. For work that may take minutes, use {START} and then {WAIT}."
)
_REPORTED = ("session_id", "status", "output_text", "output", "usage", "error")


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @classmethod
    def read(cls, arguments: Json | None) -> Self:
        try:
            return cls.model_validate(arguments or {})
        except ValidationError as error:
            first = error.errors()[0]
            raise Invalid(f"{'.'.join(map(str, first['loc']))}: {first['msg']}.") from None


class Ask(Arguments):
    input: str = Field(description="The task, with all that the team needs to know.")
    session_id: str | None = Field(None, description="From an earlier result, to follow it up.")
    files: list[dict[str, str]] | None = Field(
        None, description="Each is {filename, text}, or {filename, data} with Base64."
    )
    variables: Json | None = Field(None, description="Values for the agent's variables.")
    output_schema: Json | None = Field(None, description="A JSON Schema that the answer must meet.")
    timeout: float | None = Field(None, description="Seconds after which the team is stopped.")


class Start(Ask):
    agent: str = Field(description="The agent's name.")


class OneRun(Arguments):
    run_id: str = Field(pattern="^[0-9A-Za-z_]{1,64}$")


class Wait(OneRun):
    seconds: float = Field(DEFAULT_WAIT_SECONDS, ge=0, le=MAX_WAIT_SECONDS)


def tool_name(agent: str) -> str:
    """A name that has to be cut gets a hash, which keeps it apart from similar ones."""
    if len(agent) <= NAME_LENGTH:
        return f"ask_{agent}"
    return f"ask_{agent[: NAME_LENGTH - 9]}_{hashlib.sha256(agent.encode()).hexdigest()[:8]}"


def listed(models: list[Json]) -> list[types.Tool]:
    """`models` are the agents, as `GET /v1/models` lists them."""
    tools: list[tuple[str, str, type[Arguments]]] = [
        (tool_name(each["id"]), f"Ask the agent {each['id']}. {each['description'] or ''}", Ask)
        for each in models
    ]
    tools += [
        (START, f"Give an agent a task, and return at once with a run_id for {WAIT}.", Start),
        (WAIT, "Wait for a run's result. If it is still working, call this again.", Wait),
        (CANCEL, "Stop a run with its whole team.", OneRun),
    ]
    schemas = {kind: kind.model_json_schema() for kind in {kind for *_, kind in tools}}
    return [
        types.Tool(name=name, description=description.strip(), input_schema=schemas[kind])
        for name, description, kind in tools
    ]


def result(run: Json, base_url: str) -> types.CallToolResult:
    """Clients show their model either the text or the structured content, so each is complete."""
    files = [
        {"filename": file["name"], "url": base_url + _download_path(file)} for file in run["files"]
    ]
    details = [f"run_id: {run['id']}", f"session_id: {run['session_id']}"]
    details += [f"File {file['filename']}: {file['url']}" for file in files]
    structured = {"run_id": run["id"], "files": files} | {key: run[key] for key in _REPORTED}
    text = run["output_text"]
    if text is None:
        text = structured["message"] = _why_no_answer(run, base_url)
    content: list[Any] = [types.TextContent(text=each) for each in (text, "\n".join(details))]
    return types.CallToolResult(
        content=content, structured_content=structured, is_error=run["error"] is not None
    )


def refusal(message: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=message)], is_error=True)


def _why_no_answer(run: Json, base_url: str) -> str:
    if run["error"]:
        return why_no_result(run)
    if waiting := [request_line(each, base_url) for each in run["pending_elicitations"]]:
        return "\n".join([*waiting, f"Show this to the user. Once they answer, call {WAIT}."])
    return f"The team has not finished. Call {WAIT} for its result."


def _download_path(file: Json) -> str:
    return f"/v1/sessions/{file['session_id']}/resources/files/{file['id']}/content"

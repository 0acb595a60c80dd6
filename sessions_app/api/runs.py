"""Routes for runs: one input to a team, and its one result."""

import base64
import io
import json
from functools import partial
from typing import Any, Literal

from django.http import QueryDict
from pydantic import Field
from rest_framework import serializers

from omnigent.core.text import Json, clean
from sessions_app.accounts.access import Level
from sessions_app.api import idempotency
from sessions_app.api.paging import PageQuery, each, page
from sessions_app.api.parsing import (
    InputSerializer,
    StrictSerializer,
    Text,
    optional_text,
    read_json,
)
from sessions_app.api.routing import Access, ApiRequest, Router
from sessions_app.api.session_fields import Limits, Repository
from sessions_app.api.streaming.runs import RunLost, RunWatcher, has_ended, has_stopped_working
from sessions_app.api.streaming.subscription import DONE
from sessions_app.api.streaming.takeover import EVENT_STREAM, Client, listen_to, take_over
from sessions_app.runs import results, starting
from sessions_app.wire import Frame, answers
from sessions_app.wire.answers import Answer, Identified, Page
from sessions_app.workspaces.attachments import Upload

router = Router("Runs")

MAX_WAIT_SECONDS = 3600
MAX_TIMEOUT_SECONDS = 365 * 86400


class RunUsage(Answer):
    input_tokens: int
    output_tokens: int
    total_tokens: int
    total_cost_usd: float


class Run(Identified):
    object: Literal["run"]
    session_id: str
    agent: str
    status: Literal["queued", "running", "needs_input", "timed_out"] | answers.Outcome
    output_text: str | None = Field(description="The final answer, if the run has completed.")
    output: Any = Field(description="That answer as JSON, if the run has an output schema.")
    files: list[answers.File]
    usage: RunUsage
    error: answers.Cause | None
    pending_elicitations: list[answers.ElicitationRequest]
    after_event_id: int = Field(description="Pass it as `after` to the session's stream.")
    finished_at: int | None = Field(description="Null while the run can still go on.")


class Waiting(InputSerializer):
    wait = serializers.FloatField(
        min_value=0,
        max_value=MAX_WAIT_SECONDS,
        required=False,
        allow_null=True,
        help_text="Seconds to wait until the run ends, needs a person or is over its budget.",
    )


class InlineFile(StrictSerializer):
    filename = Text(1000)
    content_type = optional_text()
    text = Text(None, required=False, allow_blank=True)
    data = Text(None, required=False, allow_blank=True, help_text="The bytes, in Base64.")  # type: ignore[assignment]

    def validate(self, attrs: Json) -> Upload:
        if ("text" in attrs) == ("data" in attrs):
            raise serializers.ValidationError("Give either `text`, or `data` in Base64.")
        try:
            encoded = "".join(attrs.get("data", "").split())
            content = attrs.get("text", "").encode() or base64.b64decode(encoded, validate=True)
        except ValueError:
            raise serializers.ValidationError({"data": "It is not valid Base64."}) from None
        content_type = attrs.get("content_type")
        return Upload(attrs["filename"], content_type, len(content), io.BytesIO(content))


class NewRun(Waiting, StrictSerializer):
    agent = optional_text()
    input = Text(None, allow_blank=True)
    files = serializers.ListField(
        child=InlineFile(), required=False, allow_null=True, max_length=starting.MAX_FILES
    )
    file_ids = serializers.ListField(child=Text(), required=False, allow_null=True)
    session_id = optional_text()
    repository = Repository(required=False, allow_null=True)
    variables = serializers.DictField(required=False, allow_null=True)
    output_schema = serializers.DictField(required=False, allow_null=True)
    timeout = serializers.FloatField(
        min_value=0.001, max_value=MAX_TIMEOUT_SECONDS, required=False, allow_null=True
    )
    limits = Limits(required=False, allow_null=True)
    model = optional_text()
    stream = serializers.BooleanField(required=False, allow_null=True)


class NewRunForm(NewRun):
    """The same fields, with objects as JSON text. Each file part is attached, under any name."""

    files = serializers.ListField(
        child=serializers.FileField(allow_empty_file=True), required=False
    )

    def to_internal_value(self, data: QueryDict) -> Json:
        fields: Json = {"files": []}
        for name, parts in data.lists():
            for part in parts:
                if not isinstance(part, str):
                    fields["files"].append(part)
                elif name in ("variables", "output_schema", "limits", "file_ids", "repository"):
                    fields[name] = read_json(part, name)
                else:
                    fields[name] = clean(part)
        valid = super().to_internal_value(fields)
        uploads = [Upload.of(part) for part in valid["files"]]
        return valid | {"files": uploads}


class RunQuery(PageQuery):
    session_id = Text(required=False)


def _continue_answer(request: ApiRequest, run: Json) -> None:
    is_new = request.method == "POST"
    asked = request.validated_data if is_new else request.validated_query
    if may_be_old := is_new and idempotency.HEADER in request.META:
        run = results.run_object(results.find(request.user, run["id"]))
    if asked.get("stream"):
        # The run has started. After an error, its caller would send the request again.
        stream = partial(_stream, run)
        take_over(request, partial(stream, asked.get("wait") or None), fallback=partial(stream, 0))
    elif may_be_old or (asked.get("wait") and not has_stopped_working(run)):
        respond = partial(_wait, run, request.route.status)
        take_over(request, partial(respond, asked.get("wait")), fallback=partial(respond, None))


async def _wait(run: Json, status: int, seconds: float | None, client: Client) -> None:
    try:
        if seconds and not has_stopped_working(run):
            run = await RunWatcher(client, run).wait(has_stopped_working, seconds)
    except RunLost as lost:
        await client.answer(*lost.reply)
    else:
        await client.answer(status, run)


async def _stream(run: Json, seconds: float | None, client: Client) -> None:
    async def write_events(frames: list[Frame]) -> None:
        await client.write(b"".join(frame.encode() for frame in frames))

    async def write_run(run: Json, name: str = "run.updated") -> None:
        data = json.dumps({"type": name, "run": run})
        await client.write(f"event: {name}\ndata: {data}\n\n".encode())

    await client.start(200, EVENT_STREAM)
    await write_run(run, "run.created")
    watcher = RunWatcher(client, run, on_events=write_events, on_change=write_run)
    try:
        if seconds != 0:
            run = await watcher.wait(has_ended, seconds)
    except RunLost as lost:
        await client.write(b"event: error\ndata: " + lost.reply.body + b"\n\n")
    else:
        await write_run(run, "run.finished" if has_ended(run) else "run.updated")
    await client.finish(DONE)


@router.route(
    "POST", "/v1/runs", Access.USER, body=NewRun, form=NewRunForm, answer=Run, then=_continue_answer
)
def create_run(request: ApiRequest) -> Json:
    """Give an agent some input, and get its team's result. With `stream`, the answer is events."""
    given = {key: value for key, value in request.validated_data.items() if value is not None}
    options = {key: value for key, value in given.items() if key not in ("input", "wait", "stream")}
    if given.get("stream"):
        options["on_start"] = partial(listen_to, request)
    return results.run_object(
        starting.start(request.user, starting.NewRun(given["input"], **options))
    )


@router.route("GET", "/v1/runs", Access.USER, query=RunQuery, answer=Page[Run])
def list_runs(request: ApiRequest) -> Json:
    """List the runs that you have started."""
    query, runs = request.validated_query, results.started_by(request.user)
    if "session_id" in query:
        runs = runs.filter(child=query["session_id"])
    return page(query, runs, each(results.run_object))


@router.route(
    "GET", "/v1/runs/<run_id>", Access.USER, query=Waiting, answer=Run, then=_continue_answer
)
def get_run(request: ApiRequest, run_id: str) -> Json:
    """Read a run. This needs read access to its session."""
    return results.run_object(results.find(request.user, run_id))


@router.route("POST", "/v1/runs/<run_id>/cancel", Access.USER, answer=Run)
def cancel_run(request: ApiRequest, run_id: str) -> Json:
    """Stop a run with its whole team. This needs edit access to its session."""
    results.cancel(results.find(request.user, run_id, Level.EDIT))
    return results.run_object(results.find(request.user, run_id))

"""Waits for a run, and answers with its result: whole, or as a stream with its progress."""

import asyncio
import json
from typing import Protocol

from omnigent.core.text import Json
from sessions_app.api import idempotency
from sessions_app.api.links import base_url
from sessions_app.api.openai_api import errors, retries
from sessions_app.api.routing import ApiRequest
from sessions_app.api.streaming.runs import RunLost, RunWatcher
from sessions_app.api.streaming.subscription import in_thread
from sessions_app.api.streaming.takeover import EVENT_STREAM, Client, take_over
from sessions_app.runs import results
from sessions_app.runs.progress import Progress
from sessions_app.wire import Frame, events

KEEP_ALIVE = b": keep-alive\n\n"


class Format(Protocol):
    """How one API words an answer. The last four methods give the bytes of a stream."""

    def whole(self, run: Json) -> Json: ...

    def opening(self) -> bytes: ...

    def progress(self, text: str) -> bytes: ...

    def result(self, run: Json) -> bytes: ...

    def failure(self, run: Json, error: Json) -> bytes: ...


def current(request: ApiRequest, run: Json) -> Json:
    """The answer that is stored under an `Idempotency-Key` has the run as it was at first."""
    if idempotency.HEADER not in request.META:
        return run
    return results.run_object(results.find(request.user, run["id"]))


def answer(request: ApiRequest, run: Json, form: Format, *, stream: bool, wait: bool) -> None:
    """Take over the request. Call it last."""
    call = _Call(run, form, base_url(request), retries.attempt_of(request) is not None)
    if stream:
        take_over(request, call.stream, fallback=call.give_up)
    elif wait:
        take_over(request, call.wait, fallback=call.give_up)
    else:
        take_over(request, call.describe, fallback=call.describe)


def _has_result_or_error(run: Json) -> bool:
    """An approval keeps the call open. A spent budget does not, because it never expires."""
    return run["status"] == "completed" or run["error"] is not None


class _Call:
    def __init__(self, run: Json, form: Format, url: str, may_be_retried: bool) -> None:
        self._run, self._form, self._may_be_retried = run, form, may_be_retried
        self._progress = Progress(run, url)
        self._headers = {"x-request-id": run["id"]}

    async def describe(self, client: Client) -> None:
        await self._mark_answered()
        await client.answer(200, self._form.whole(self._run), self._headers)

    async def wait(self, client: Client) -> None:
        try:
            run = await RunWatcher(client, self._run).wait(_has_result_or_error)
        except RunLost as lost:
            status, body = lost.reply.status, _lost(lost)
        else:
            status, body = errors.of_run(run) if run["error"] else (200, self._form.whole(run))
        await self._mark_answered()
        await client.answer(status, body, self._headers | errors.NO_RETRY)

    async def stream(self, client: Client) -> None:
        form, run = self._form, self._run

        async def report(frames: list[Frame]) -> None:
            if lines := self._progress.lines(frames):
                await client.write(form.progress("".join(f"{line}\n\n" for line in lines)))
            elif frames[-1].body["type"] == events.Heartbeat.type:
                await client.write(KEEP_ALIVE)

        await self._mark_answered()
        await client.start(200, EVENT_STREAM | self._headers)
        try:
            await client.write(form.opening() + form.progress(f"{self._progress.opening()}\n\n"))
            run = await RunWatcher(client, run, on_events=report).wait(_has_result_or_error)
        except RunLost as lost:
            await client.write(form.failure(run, _lost(lost)))
        except asyncio.CancelledError:  # Clients take a stream that just ends for an empty answer.
            await client.write(form.failure(run, self._cannot_wait()))
            raise
        else:
            error = run["error"] and errors.of_run(run)[1]
            await client.write(form.failure(run, error) if error else form.result(run))

    async def give_up(self, client: Client) -> None:
        """Only a client whose retry will find this run is asked to retry."""
        advice = {} if self._may_be_retried else errors.NO_RETRY
        await client.answer(503, self._cannot_wait(), self._headers | advice)

    def _cannot_wait(self) -> Json:
        message = (
            "The server is stopping, or you have too many streams open. The run goes on: "
            f"GET /v1/runs/{self._run['id']} has its result."
        )
        error = {"code": "unavailable", "message": message, "run_id": self._run["id"]}
        return errors.body(503, error)

    async def _mark_answered(self) -> None:
        if self._may_be_retried:
            await in_thread(retries.mark_answered, self._run["id"])


def _lost(lost: RunLost) -> Json:
    return errors.body(lost.reply.status, json.loads(lost.reply.body)["error"])

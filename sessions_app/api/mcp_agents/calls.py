"""Carries out a tool call: starts or finds its run, and follows it until there is an answer."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from itertools import count

from mcp import types
from mcp.server.context import ServerRequestContext

from omnigent.core.errors import Invalid, Refusal
from omnigent.core.text import Json
from sessions_app.api import errors
from sessions_app.api.mcp_agents import elicitations, tools
from sessions_app.api.streaming.runs import RunLost, RunWatcher, has_stopped_working
from sessions_app.api.streaming.takeover import Client, Reply
from sessions_app.runs.progress import Progress, request_line
from sessions_app.wire import Frame, events

Result = types.CallToolResult | types.InputRequiredResult


class Tools:
    """The handlers of one HTTP request.

    `push` writes a message to the call's stream. It is given only for a client of the earlier
    protocol that shows forms.
    """

    def __init__(
        self, client: Client, base_url: str, push: Callable[[Json], Awaitable[None]] | None
    ) -> None:
        self._client, self._base_url, self._push = client, base_url, push
        self._stopped = asyncio.Event()
        self._steps = count(1)
        self._pushed: dict[str, str] = {}  # The id of the request for each open elicitation.

    def stop_waiting(self) -> None:
        """Have the call answer now, with the run as it stands."""
        self._stopped.set()

    async def list_tools(
        self, context: ServerRequestContext, params: object
    ) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools.listed(await self._agents()))

    async def call_tool(
        self, context: ServerRequestContext, params: types.CallToolRequestParams
    ) -> Result:
        try:
            return await self._call(context, params)
        except Refusal as refusal:
            return tools.refusal(refusal.message)
        except RunLost as lost:
            return tools.refusal(_cause(lost.reply))

    async def _call(
        self, context: ServerRequestContext, params: types.CallToolRequestParams
    ) -> Result:
        name, arguments, seconds = params.name, params.arguments, None
        if name == tools.START:
            return tools.result(await self._start(tools.Start.read(arguments)), self._base_url)
        if name == tools.CANCEL:
            path = f"/v1/runs/{tools.OneRun.read(arguments).run_id}/cancel"
            cancelled = tools.result(_body(await self._client.post(path, {})), self._base_url)
            return cancelled.model_copy(update={"is_error": False})
        if name == tools.WAIT:
            wait = tools.Wait.read(arguments)
            run, seconds = await self._get(wait.run_id), wait.seconds
        elif params.request_state:  # It needs no seal: the routes check access to the run.
            run = await self._get(tools.OneRun.read({"run_id": params.request_state}).run_id)
        else:
            agent = await self._agent_of(name)
            run = await self._start(tools.Ask.read(arguments), agent=agent)
        if params.input_responses:
            run = await self._resolve(run, params.input_responses)
        run = await self._follow(context, run, seconds)
        shows_forms = elicitations.shows_forms(context.session.client_capabilities)
        if run["status"] == "needs_input" and shows_forms:
            asked = run["pending_elicitations"]
            forms: Json = {each["elicitation_id"]: elicitations.form(each) for each in asked}
            return types.InputRequiredResult(input_requests=forms, request_state=run["id"])
        return tools.result(run, self._base_url)

    async def _agents(self) -> list[Json]:
        return _body(await self._client.get("/v1/models"))["data"]

    async def _agent_of(self, tool: str) -> str:
        for agent in await self._agents():
            if tools.tool_name(agent["id"]) == tool:
                return agent["id"]
        raise Invalid(f"There is no tool named {tool!r}.")

    async def _start(self, arguments: tools.Ask, **more: str) -> Json:
        return _body(await self._client.post("/v1/runs", arguments.model_dump() | more))

    async def _get(self, run_id: str) -> Json:
        return _body(await self._client.get(f"/v1/runs/{run_id}"))

    async def _resolve(self, run: Json, responses: types.InputResponses) -> Json:
        for asked in run["pending_elicitations"]:
            response = responses.get(asked["elicitation_id"])
            if isinstance(response, types.ElicitResult):
                path = elicitations.resolve_path(run["session_id"], asked["elicitation_id"])
                verdict = {"action": response.action, "content": response.content}
                _body(await self._client.post(path, verdict))
        return await self._get(run["id"])

    def _can_answer(self, run: Json) -> bool:
        return has_stopped_working(run) and not (self._push and run["status"] == "needs_input")

    async def _follow(
        self, context: ServerRequestContext, run: Json, seconds: float | None
    ) -> Json:
        if self._can_answer(run) or seconds == 0:
            return run
        progress = Progress(run, self._base_url)

        async def report(line: str) -> None:
            await context.session.report_progress(next(self._steps), message=line)

        async def on_events(frames: list[Frame]) -> None:
            # A replayed request may have been answered, so `on_change` reports the open ones.
            work = [f for f in frames if f.body["type"] != events.ElicitationRequested.type]
            for line in progress.lines(work):
                await report(line)
            last = frames[-1].body
            if last["type"] == events.Heartbeat.type and "last_event_id" not in last:
                await report("The run goes on.")

        async def on_change(run: Json) -> None:
            for request in await self._push_forms(run):
                await report(request_line(request, self._base_url))

        await report(progress.opening())
        await on_change(run)
        watcher = RunWatcher(self._client, run, on_events=on_events, on_change=on_change)
        waiting = asyncio.create_task(watcher.wait(self._can_answer, seconds))
        stopped = asyncio.create_task(self._stopped.wait())
        try:
            await asyncio.wait([waiting, stopped], return_when=asyncio.FIRST_COMPLETED)
            return waiting.result() if waiting.done() else watcher.run
        finally:
            waiting.cancel()
            stopped.cancel()

    async def _push_forms(self, run: Json) -> list[Json]:
        """Send the new requests, and return them. Withdraw those that are no longer open."""
        if self._push is None:
            return []
        pending = {each["elicitation_id"]: each for each in run["pending_elicitations"]}
        for key in self._pushed.keys() - pending.keys():
            params = {"requestId": self._pushed.pop(key)}
            await self._push({"method": "notifications/cancelled", "params": params})
        new = {key: request for key, request in pending.items() if key not in self._pushed}
        for key, request in new.items():
            self._pushed[key] = elicitations.new_request_id(run["session_id"], key)
            message = elicitations.form(request).model_dump(by_alias=True, exclude_none=True)
            await self._push(message | {"id": self._pushed[key]})
        return list(new.values())


def _body(reply: Reply) -> Json:
    if reply.status >= 400:
        raise Invalid(_cause(reply))
    return json.loads(reply.body)


def _cause(reply: Reply) -> str:
    body = json.loads(reply.body)
    if "error" in body:
        return body["error"]["message"]
    return errors.as_text([each | {"loc": each["loc"][1:]} for each in body["detail"]])

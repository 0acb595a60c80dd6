"""Codex, through its app server."""

import hashlib
import json
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from codex_cli_bin import bundled_codex_path, bundled_package_dir

from omnigent.core.abort import Abort
from omnigent.core.text import Json
from runners.harnesses.base import Answer, Attachment, Listener, Request
from runners.harnesses.models import responses
from runners.harnesses.models.attachments import data_url, is_image
from runners.harnesses.models.endpoint import endpoint_for
from runners.harnesses.programs import settings
from runners.harnesses.programs.events import Delta, PendingCall, ProgramTools, Text
from runners.harnesses.programs.launch import Launch
from runners.harnesses.programs.rpc import Peer, RpcError
from runners.harnesses.quirks import quirks_for


def run(request: Request, listener: Listener, abort: Abort) -> Answer:
    if request.host is None:
        return responses.run(request, listener, abort)
    endpoint_for(request.executor, "openai", request.trusted)
    return request.host.step(_run_program, request, listener, abort)


def _run_program(launch: Launch) -> None:
    executor = launch.request.executor
    argv = [str(bundled_codex_path()), *_flags(settings.codex(launch)), "app-server"]
    command = launch.command(argv, {"OPENAI_API_KEY": launch.token}, [bundled_package_dir()])
    with launch.process(command) as process:
        turn = _Turn(launch)
        peer = Peer(process.stdout, process.stdin, turn.handle)
        client = {"name": "omnigent", "version": "1"}
        peer.request("initialize", clientInfo=client, capabilities={"experimentalApi": True})
        peer.send(method="initialized")
        turn.thread, resumed = _open(peer, launch)
        # A thread keeps the instructions that it began with.
        instructions_message = launch.saved.instructions_message(resumed) if resumed else []
        peer.request(
            "turn/start",
            threadId=turn.thread,
            input=[_input(part) for part in instructions_message + launch.saved.prompt(resumed)],
            effort=quirks_for(executor.model).effort(executor.reasoning_effort),
        )
        while turn.outcome is None:
            peer.receive()
    if turn.outcome["status"] != "completed":
        raise RpcError((turn.outcome.get("error") or {}).get("message") or turn.outcome["status"])


def _flags(config: Json, table: str = "") -> Iterator[str]:
    for key, value in config.items():
        if isinstance(value, dict):
            yield from _flags(value, f"{table}{key}.")
        else:
            yield f"--config={table}{key}={json.dumps(value)}"


def _open(peer: Peer, launch: Launch) -> tuple[str, bool]:
    """Returns the thread id, and whether it was resumed. A thread's tools cannot change."""
    request = launch.request
    tools = [
        {
            "type": "function",
            "name": t.name,
            "description": t.description,
            "inputSchema": t.parameters,
        }
        for t in request.tools
    ]
    toolset = hashlib.sha256(json.dumps(tools).encode()).hexdigest()
    options = {
        "model": request.executor.model,
        "cwd": str(launch.workspace.cwd),
        "developerInstructions": request.instructions,
        "approvalPolicy": "untrusted",  # Asks before every command and patch.
        "approvalsReviewer": "user",
        "sandbox": "danger-full-access",  # Its own sandbox cannot start inside ours.
    }
    thread, _, earlier = (launch.saved.id or "").partition(" ")
    if earlier == toolset:
        with suppress(RpcError):
            peer.request("thread/resume", threadId=thread, excludeTurns=True, **options)
            return thread, True
    thread = peer.request("thread/start", dynamicTools=tools, **options)["thread"]["id"]
    launch.saved.id = f"{thread} {toolset}"
    return thread, False


def _input(part: str | Attachment) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if is_image(part):
        return {"type": "image", "url": data_url(part)}
    return {"type": "text", "text": f"[{part.filename} is attached, but cannot be shown here.]"}


class _Turn:
    def __init__(self, launch: Launch) -> None:
        self.post, self.cwd = launch.post, launch.workspace.cwd
        self.tools = ProgramTools(launch.post)
        self.thread = ""
        self.outcome: Json | None = None
        self.patches: dict[str, list[Json]] = {}

    def handle(self, method: str, params: Json, answer: Callable[[Json], None]) -> bool:
        def decide(refusal: str | None) -> None:
            answer({"decision": "accept" if refusal is None else "decline"})

        def send_output(output: str | None) -> None:
            answer({"contentItems": [{"type": "inputText", "text": output}], "success": True})

        match method:
            case "item/tool/call":
                self.post(PendingCall(params["tool"], params["arguments"], send_output))
            case "item/commandExecution/requestApproval":
                arguments = {"command": _script(params.get("command") or "")}
                self.tools.ask(params["itemId"], "shell", arguments, decide)
            case "item/fileChange/requestApproval":
                arguments = _patch(self.patches.pop(params["itemId"]), self.cwd)
                self.tools.ask(params["itemId"], "apply_patch", arguments, decide)
            case _:
                self._on_event(method, params, params.get("threadId") == self.thread)
                return False
        return True

    def _on_event(self, method: str, params: Json, main: bool) -> None:
        item: Any = params.get("item")
        match method, item:
            case "item/agentMessage/delta", _ if main:
                self.post(Delta("text", params["delta"]))
            case "item/reasoning/summaryTextDelta", _ if main:
                self.post(Delta("reasoning", params["delta"]))
            case "item/started", {"type": "fileChange"}:
                self.patches[item["id"]] = item["changes"]
            case "item/completed", {"type": "agentMessage", "text": text} if main:
                self.post(Text(text))
            case "item/completed", {"type": "commandExecution"}:
                status = f"\n[exit code {code}]" if (code := item.get("exitCode")) else ""
                arguments = {"command": _script(item["command"])}
                output = (item.get("aggregatedOutput") or "") + status
                failed = bool(code) or item["status"] != "completed"
                self.tools.done(item["id"], "shell", arguments, output, failed=failed)
            case "item/completed", {"type": "fileChange"}:
                patch, failed = _patch(item["changes"], self.cwd), item["status"] != "completed"
                self.tools.done(item["id"], "apply_patch", patch, item["status"], failed=failed)
            case "item/completed", {"type": "webSearch" | "imageView"}:
                self.tools.done(item["id"], item["type"], item, "", failed=False)
            case "turn/completed", _ if main:
                self.outcome = params["turn"]


def _script(command: str) -> str:
    """Policies check what the model wrote, not the `bash -lc` around it."""
    with suppress(ValueError):
        match shlex.split(command):
            case [shell, "-lc" | "-c", script] if shell.endswith("sh"):
                return script
    return command


def _patch(changes: list[Json], cwd: Path) -> Json:
    moved = [path for change in changes if (path := change["kind"].get("move_path"))]
    paths = [path.removeprefix(f"{cwd}/") for path in (*(c["path"] for c in changes), *moved)]
    return {"path": paths[0], "paths": paths, "changes": changes}

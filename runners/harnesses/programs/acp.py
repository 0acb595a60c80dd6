"""Any agent that speaks the Agent Client Protocol on its stdin and stdout."""

import json
import shutil
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from omnigent.core.abort import Abort
from omnigent.core.text import Json, to_json
from runners.harnesses.attachments import encoded, is_image
from runners.harnesses.base import Answer, Attachment, Listener, ModelError, Request
from runners.harnesses.programs import settings
from runners.harnesses.programs.events import Delta, OwnTools, Said, Wanted
from runners.harnesses.programs.launch import Launch
from runners.harnesses.programs.rpc import Peer, RpcError
from sessions_app.prices import priced
from sessions_app.spend import Spend

SERVER = "omnigent"
ASKING_MODES = ("default", "read-only")  # The modes in which known agents ask before they act.
# Policies know tools by name, and many agents give only a kind.
NAMES = {"execute": "shell", "read": "Read", "edit": "Edit", "delete": "Edit", "move": "Edit"}


def run(request: Request, listener: Listener, abort: Abort) -> Answer:
    if request.host is None:
        raise ModelError("harness_not_configured", "An ACP agent cannot be used as a bare model.")
    return request.host.step(_converse, request, listener, abort)


def _converse(launch: Launch) -> Spend | None:
    executor = launch.request.executor
    name = executor.command[0] if executor.command else ""  # Its arguments may hold a key.
    if not (found := shutil.which(name)):
        raise ModelError(
            "harness_not_configured",
            f"executor.command must name an installed ACP agent, not {name!r}. "
            "For example: npm install -g @agentclientprotocol/claude-agent-acp",
        )
    program = Path(found).absolute()
    packages = [path for path in program.resolve().parents if path.name == "node_modules"]
    argv = [str(program), *executor.command[1:]]
    with launch.process(
        launch.command(argv, _environment(launch), [program, *packages])
    ) as process:
        turn = _Turn(launch)
        peer = Peer(process.stdout, process.stdin, turn.handle)
        able = peer.request("initialize", protocolVersion=1, clientCapabilities={})
        able = able.get("agentCapabilities") or {}
        resumed = _open(peer, launch, able)
        parts = launch.memory.briefing(resumed) + launch.memory.prompt(resumed)
        prompt = [_block(part, able.get("promptCapabilities") or {}) for part in parts]
        turn.prompted = True
        result = peer.request("session/prompt", sessionId=launch.memory.conversation, prompt=prompt)
        turn.end_message()
    if (reason := result.get("stopReason")) != "end_turn":
        launch.post(Said(f"[The agent stopped early: {reason}.]"))
    if launch.gateway.used or not (usage := result.get("usage")):
        return None
    fresh, out, read, written = (
        usage.get(f"{kind}Tokens") or 0 for kind in ("input", "output", "cachedRead", "cachedWrite")
    )
    model = executor.model or executor.harness
    return priced(executor, Spend("acp", model, fresh + read + written, out, read, written))


def _environment(launch: Launch) -> dict[str, str]:
    """The gateway, in each way that agents look for a model's address."""
    model = launch.request.executor.model
    return settings.claude(launch) | {
        "OPENAI_BASE_URL": f"{launch.url}/v1",
        "OPENAI_API_KEY": launch.token,
        "CODEX_CONFIG": json.dumps(settings.codex(launch) | ({"model": model} if model else {})),
        "DEFAULT_AUTH_REQUEST": json.dumps({"methodId": "api-key"}),
        **dict.fromkeys(["ANTHROPIC_MODEL", "OPENAI_MODEL"] if model else [], model or ""),
    }


def _open(peer: Peer, launch: Launch, able: Json) -> bool:
    """Open a session, and say whether it is the earlier one."""
    command, *args = launch.shim("relay", launch.door("tools", partial(_serve_tools, launch)))
    options = {
        "cwd": str(launch.workspace.cwd),
        "mcpServers": [{"name": SERVER, "command": command, "args": args, "env": []}],
        "_meta": {"mcpStartupAwaitTimeoutMs": 30_000},
    }
    session = None
    if launch.memory.conversation and able.get("loadSession"):
        with suppress(RpcError):
            session = peer.request("session/load", sessionId=launch.memory.conversation, **options)
    resumed = session is not None
    if session is None:
        session = peer.request("session/new", **options)
        launch.memory.conversation = session["sessionId"]
    modes = [mode["id"] for mode in (session.get("modes") or {}).get("availableModes", [])]
    asking = next((mode for mode in ASKING_MODES if mode in modes), None)
    if mode := launch.request.executor.options.get("mode", asking):
        peer.request("session/set_mode", sessionId=launch.memory.conversation, modeId=mode)
    return resumed


def _block(part: str | Attachment, takes: Json) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if is_image(part) and takes.get("image"):
        media_type, data = encoded(part)
        return {"type": "image", "mimeType": media_type, "data": data}
    return {"type": "text", "text": f"[{part.filename} is attached, but cannot be shown here.]"}


def _serve_tools(launch: Launch, connection: socket.socket) -> None:
    """Our tools, as an MCP server."""

    def handle(method: str, params: Json, answer: Callable[[Json], None]) -> bool:
        def give(output: str | None) -> None:
            answer({"content": [{"type": "text", "text": output}]})

        match method:
            case "initialize":
                about = {
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": SERVER, "version": "1"},
                }
                answer({"protocolVersion": params["protocolVersion"], **about})
            case "ping":
                answer({})
            case "tools/list":
                tools = [
                    {"name": t.name, "description": t.description, "inputSchema": t.parameters}
                    for t in launch.request.tools
                ]
                answer({"tools": tools})
            case "tools/call":
                launch.post(Wanted(params["name"], params.get("arguments") or {}, give))
            case _:
                return False
        return True

    with connection.makefile("rb") as incoming, connection.makefile("wb") as outgoing:
        peer = Peer(incoming, outgoing, handle)
        with suppress(EOFError):
            while True:
                peer.receive()


class _Turn:
    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.tools = OwnTools(launch.post)
        self.prompted = False  # Before that, updates replay a loaded session.
        self.text: list[str] = []
        self.message_id: str | None = None
        self.calls: dict[str, Json] = {}

    def handle(self, method: str, params: Json, answer: Callable[[Json], None]) -> bool:
        if method == "session/request_permission":
            self._ask(params, answer)
        elif method == "session/update" and self.prompted:
            self._hear(params["update"])
        return method in ("session/request_permission", "session/update")

    def end_message(self) -> None:
        self.launch.post(Said("".join(self.text)))
        self.text.clear()

    def _hear(self, update: Json) -> None:
        match update:
            case {"sessionUpdate": "agent_message_chunk", "content": {"text": text}}:
                if update.get("messageId") != self.message_id:
                    self.end_message()
                self.message_id = update.get("messageId")
                self.text.append(text)
                self.launch.post(Delta("text", text))
            case {"sessionUpdate": "agent_thought_chunk", "content": {"text": text}}:
                self.launch.post(Delta("reasoning", text))
            case {"sessionUpdate": "tool_call" | "tool_call_update", "toolCallId": key}:
                call = self._updated(update)
                if update.get("status") in ("completed", "failed"):
                    del self.calls[key]
                    if not self._is_ours(call):
                        self.tools.done(key, _name(call), _arguments(call), _output(call))

    def _ask(self, params: Json, answer: Callable[[Json], None]) -> None:
        def decide(refusal: str | None) -> None:
            kind = "allow_once" if refusal is None else "reject_once"
            chosen = next((o["optionId"] for o in params["options"] if o["kind"] == kind), None)
            outcome = {"outcome": "selected", "optionId": chosen}
            answer({"outcome": outcome if chosen else {"outcome": "cancelled"}})

        call = self._updated(params["toolCall"])
        if self._is_ours(call):
            decide(None)  # It is judged when it reaches us.
        else:
            self.tools.ask(call["toolCallId"], _name(call), _arguments(call), decide)

    def _updated(self, update: Json) -> Json:
        if update["toolCallId"] not in self.calls:
            self.end_message()
        call = self.calls.setdefault(update["toolCallId"], {})
        call.update({key: value for key, value in update.items() if value is not None})
        return call

    def _is_ours(self, call: Json) -> bool:
        """A command's title is the model's to choose, so it alone proves nothing."""
        given = call.get("rawInput")
        if isinstance(given, dict) and given.keys() == {"server", "tool", "arguments"}:
            return call.get("title") == f"{SERVER}: {given['tool']}" and "name" not in call
        named = call.get("name") or (call.get("kind") == "other" and call.get("title"))
        return any(named == f"mcp__{SERVER}__{tool.name}" for tool in self.launch.request.tools)


def _name(call: Json) -> str:
    return call.get("name") or NAMES.get(call.get("kind", "")) or call.get("title") or "tool"


def _arguments(call: Json) -> Json:
    given = call.get("rawInput")
    arguments = given if isinstance(given, dict) else {"input": given or call.get("title")}
    if call.get("kind") == "execute":
        return {"command": call.get("title")} | arguments
    paths = [location["path"] for location in call.get("locations") or []]
    return arguments | ({"path": paths[0], "paths": paths} if paths else {})


def _output(call: Json) -> str:
    if (raw := call.get("rawOutput")) is not None:
        return raw if isinstance(raw, str) else to_json(raw)
    texts = [(part.get("content") or {}).get("text") for part in call.get("content") or []]
    return "\n".join(filter(None, texts)) or call["status"]

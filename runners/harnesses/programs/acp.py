"""Any agent that speaks the Agent Client Protocol on its stdin and stdout."""

import json
import shutil
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from files.workspace import sandbox
from omnigent.core.abort import Abort
from omnigent.core.text import Json, to_json
from runners.harnesses.base import Answer, Attachment, Listener, ModelError, Request
from runners.harnesses.models.attachments import is_image, to_base64
from runners.harnesses.models.replies import ending_of
from runners.harnesses.programs import settings
from runners.harnesses.programs.events import Delta, PendingCall, ProgramTools, Text
from runners.harnesses.programs.launch import Launch
from runners.harnesses.programs.rpc import Peer, RpcError
from sessions_app.models.usage import TokenUsage
from sessions_app.providers.prices import priced

SERVER = "omnigent"
ASKING_MODES = ("default", "read-only")  # The modes in which known agents ask before they act.
# Policies know tools by name, and many agents give only a kind.
NAMES = {"execute": "shell", "read": "Read", "edit": "Edit", "delete": "Edit", "move": "Edit"}


def run(request: Request, listener: Listener, abort: Abort) -> Answer:
    if request.host is None:
        raise ModelError("harness_not_configured", "An ACP agent cannot be used as a bare model.")
    return request.host.step(_run_program, request, listener, abort)


def _run_program(launch: Launch) -> TokenUsage | None:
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
        capabilities = peer.request("initialize", protocolVersion=1, clientCapabilities={})
        capabilities = capabilities.get("agentCapabilities") or {}
        resumed = _open(peer, launch, capabilities)
        parts = launch.saved.instructions_message(resumed) + launch.saved.prompt(resumed)
        prompt = [_block(part, capabilities.get("promptCapabilities") or {}) for part in parts]
        turn.prompted = launch.may_bypass_gateway = True
        result = peer.request("session/prompt", sessionId=launch.saved.id, prompt=prompt)
        turn.end_message()
    if (reason := result.get("stopReason")) != "end_turn":
        launch.post(Text(f"[The agent stopped early: {reason}.]", ending_of(reason)))
    if launch.gateway.used or not (usage := result.get("usage")):
        return None
    fresh, out, read, written = (
        usage.get(f"{kind}Tokens") or 0 for kind in ("input", "output", "cachedRead", "cachedWrite")
    )
    if not (fresh or read or written):  # Some agents report zeros, and every call has input.
        return None
    model = executor.model or executor.harness
    return priced(executor, TokenUsage("acp", model, fresh + read + written, out, read, written))


def _environment(launch: Launch) -> dict[str, str]:
    """Point every variable that agents read for a model's address at the gateway."""
    model = launch.request.executor.model
    return settings.claude(launch) | {
        "OPENAI_BASE_URL": f"{launch.url}/v1",
        "OPENAI_API_KEY": launch.token,
        "CODEX_CONFIG": json.dumps(settings.codex(launch) | ({"model": model} if model else {})),
        "DEFAULT_AUTH_REQUEST": json.dumps({"methodId": "api-key"}),
        **dict.fromkeys(["ANTHROPIC_MODEL", "OPENAI_MODEL"] if model else [], model or ""),
    }


def _open(peer: Peer, launch: Launch, capabilities: Json) -> bool:
    """Open a session. Returns True if an earlier one was resumed."""
    command, *args = sandbox.shim(
        "relay", launch.unix_socket("tools", partial(_serve_tools, launch))
    )
    options = {
        "cwd": str(launch.workspace.cwd),
        "mcpServers": [{"name": SERVER, "command": command, "args": args, "env": []}],
        "_meta": {"mcpStartupAwaitTimeoutMs": 30_000},
    }
    session = None
    if launch.saved.id and capabilities.get("loadSession"):
        with suppress(RpcError):
            session = peer.request("session/load", sessionId=launch.saved.id, **options)
    resumed = session is not None
    if session is None:
        session = peer.request("session/new", **options)
        launch.saved.id = session["sessionId"]
    modes = [mode["id"] for mode in (session.get("modes") or {}).get("availableModes", [])]
    asking = next((mode for mode in ASKING_MODES if mode in modes), None)
    if mode := launch.request.executor.options.get("mode", asking):
        peer.request("session/set_mode", sessionId=launch.saved.id, modeId=mode)
    return resumed


def _block(part: str | Attachment, capabilities: Json) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if is_image(part) and capabilities.get("image"):
        media_type, data = to_base64(part)
        return {"type": "image", "mimeType": media_type, "data": data}
    return {"type": "text", "text": f"[{part.filename} is attached, but cannot be shown here.]"}


def _serve_tools(launch: Launch, connection: socket.socket) -> None:
    """Serve our tools to the agent as an MCP server."""

    def handle(method: str, params: Json, answer: Callable[[Json], None]) -> bool:
        def send_output(output: str | None) -> None:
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
                launch.post(PendingCall(params["name"], params.get("arguments") or {}, send_output))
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
        self.tools = ProgramTools(launch.post)
        self.prompted = False  # Before that, updates replay a loaded session.
        self.text: list[str] = []
        self.message_id: str | None = None
        self.calls: dict[str, Json] = {}

    def handle(self, method: str, params: Json, answer: Callable[[Json], None]) -> bool:
        if method == "session/request_permission":
            self._ask(params, answer)
        elif method == "session/update" and self.prompted:
            self._on_event(params["update"])
        return method in ("session/request_permission", "session/update")

    def end_message(self) -> None:
        self.launch.post(Text("".join(self.text)))
        self.text.clear()

    def _on_event(self, update: Json) -> None:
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
                        failed = update["status"] == "failed"
                        self.tools.done(
                            key, _name(call), _arguments(call), _output(call), failed=failed
                        )

    def _ask(self, params: Json, answer: Callable[[Json], None]) -> None:
        def decide(refusal: str | None) -> None:
            kind = "allow_once" if refusal is None else "reject_once"
            chosen = next((o["optionId"] for o in params["options"] if o["kind"] == kind), None)
            outcome = {"outcome": "selected", "optionId": chosen}
            answer({"outcome": outcome if chosen else {"outcome": "cancelled"}})

        call = self._updated(params["toolCall"])
        if self._is_ours(call):
            decide(None)  # Policies check it when it reaches our MCP server.
        else:
            self.tools.ask(call["toolCallId"], _name(call), _arguments(call), decide)

    def _updated(self, update: Json) -> Json:
        if update["toolCallId"] not in self.calls:
            self.end_message()
        call = self.calls.setdefault(update["toolCallId"], {})
        call.update({key: value for key, value in update.items() if value is not None})
        return call

    def _is_ours(self, call: Json) -> bool:
        """The model chooses a command's title, so the title alone cannot identify our tools."""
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

"""Claude Code, through `claude-agent-sdk`."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

import claude_agent_sdk as sdk

from omnigent.core.abort import Abort
from omnigent.core.text import Json
from runners.harnesses.base import Answer, Listener, Request, ToolSchema
from runners.harnesses.models import messages
from runners.harnesses.models.endpoint import endpoint_for
from runners.harnesses.programs import settings
from runners.harnesses.programs.events import Delta, PendingCall, ProgramTools, Text
from runners.harnesses.programs.launch import Launch
from runners.harnesses.quirks import quirks_for

CLI = Path(sdk.__file__).resolve().parent / "_bundled" / "claude"
SERVER = "omnigent"
# Its other tools need a person at a terminal, or a process that outlives the turn.
TOOLS = ("Agent", "Bash", "Edit", "Glob", "Grep", "NotebookEdit", "Read", "Write")


def run(request: Request, listener: Listener, abort: Abort) -> Answer:
    if request.host is None:
        return messages.run(request, listener, abort)
    endpoint_for(request.executor, "anthropic", request.trusted)
    return request.host.step(_run_program, request, listener, abort)


def _run_program(launch: Launch) -> None:
    earlier = launch.saved.id
    exists = earlier and any(launch.home.glob(f".claude/projects/*/{earlier}.jsonl"))
    with asyncio.Runner(loop_factory=_Loop) as runner:
        runner.run(_Turn(launch).run(earlier if exists else None))


class _Loop(asyncio.SelectorEventLoop):
    """Closes the program's pipes, which the SDK leaves open while a dying child holds them."""

    _process: asyncio.SubprocessTransport | None = None

    async def subprocess_exec(self, *args: Any, **options: Any) -> Any:
        self._process, protocol = await super().subprocess_exec(*args, **options)
        return self._process, protocol

    def close(self) -> None:
        if self._process:
            self._process.close()
            self.run_until_complete(asyncio.sleep(0))
        super().close()


class _Turn:
    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.tools = ProgramTools(launch.post)
        self.uses: dict[str, sdk.ToolUseBlock] = {}
        self.seen: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)

    async def run(self, resume: str | None) -> None:
        async def prompt() -> AsyncIterator[Json]:
            parts = self.launch.saved.prompt(resumed=bool(resume))
            content = [messages.content_block(part) for part in parts if part]
            yield {"type": "user", "message": {"role": "user", "content": content}}

        self.launch.stopped.check()
        async with sdk.ClaudeSDKClient(self._options(resume)) as client:
            self.launch.stopped.check()
            await client.query(prompt())
            async for message in client.receive_response():
                self._on_event(message)
        if not isinstance(message, sdk.ResultMessage):
            raise EOFError("it exited.")
        if message.is_error:
            raise RuntimeError(message.result or " ".join(message.errors or [message.subtype]))

    def _options(self, resume: str | None) -> sdk.ClaudeAgentOptions:
        launch, request = self.launch, self.launch.request
        env = settings.claude(launch) | {"CLAUDE_CODE_ENTRYPOINT": "sdk-py"}
        # The SDK would give the program the server's whole environment, so it starts a script.
        command = launch.command([str(CLI)], env, [CLI])
        web = ["WebSearch"] * request.web_search + ["WebFetch"] * launch.workspace.network
        ours = sdk.create_sdk_mcp_server(SERVER, tools=[self._offer(t) for t in request.tools])
        gate = sdk.HookMatcher(None, [self._gate], settings.FOREVER_MS / 1000, on_failure="block")
        quirks = quirks_for(request.executor.model or "claude")
        effort: Any = quirks.effort(request.executor.reasoning_effort)
        return sdk.ClaudeAgentOptions(
            cli_path=launch.script(command),
            env=dict(command.env),
            cwd=command.cwd,
            stderr=launch.stderr_tail.append,
            max_buffer_size=100 * 2**20,
            resume=resume,
            model=request.executor.model and request.executor.model.removeprefix("anthropic/"),
            effort=None if effort == "none" else effort,
            system_prompt={
                "type": "preset",
                "preset": "claude_code",
                "append": request.instructions,
                "snapshot": False,
            },
            tools=[*TOOLS, *web],
            mcp_servers={SERVER: ours},
            strict_mcp_config=True,
            setting_sources=[],
            permission_mode="default",
            hooks={"PreToolUse": [gate]},
            can_use_tool=_allow,
            include_partial_messages=True,
            verbatim_prompts=True,  # Else `@path` in a child's result would read that file.
        )

    def _offer(self, tool: ToolSchema) -> sdk.SdkMcpTool:
        async def call(arguments: Json) -> Json:
            output = await _reply(
                lambda reply: self.launch.post(PendingCall(tool.name, arguments, reply))
            )
            return {"content": [{"type": "text", "text": output}]}

        schema = {"type": "object", "properties": {}} | tool.parameters
        return sdk.SdkMcpTool(tool.name, tool.description, schema, call)

    async def _gate(self, hook: Any, use_id: str | None, context: object) -> Any:
        """Runs before every tool call. `can_use_tool` skips those that the program deems safe."""
        key, name = hook["tool_use_id"], hook["tool_name"]
        with suppress(TimeoutError):  # The text before the call is stored before it.
            await asyncio.wait_for(self.seen[key].wait(), 1)
        del self.seen[key]
        decision = {"hookEventName": "PreToolUse", "permissionDecision": "allow"}
        if not name.startswith(f"mcp__{SERVER}__"):
            refusal = await _reply(
                lambda reply: self.tools.ask(key, name, hook["tool_input"], reply)
            )
            if refusal is not None:
                decision |= {"permissionDecision": "deny", "permissionDecisionReason": refusal}
        return {"hookSpecificOutput": decision}

    def _on_event(self, message: object) -> None:
        match message:
            case sdk.SystemMessage(subtype="init"):
                self.launch.saved.id = message.data["session_id"]
            case sdk.StreamEvent(parent_tool_use_id=None, event={"delta": {"text": text}}):
                self.launch.post(Delta("text", text))
            case sdk.StreamEvent(parent_tool_use_id=None, event={"delta": {"thinking": text}}):
                self.launch.post(Delta("reasoning", text))
            case sdk.AssistantMessage(error=None) | sdk.UserMessage(content=list()):
                main = isinstance(message, sdk.AssistantMessage) and not message.parent_tool_use_id
                for block in message.content:
                    self._on_block(block, main)

    def _on_block(self, block: object, main: bool) -> None:
        match block:
            case sdk.TextBlock() if main:
                self.launch.post(Text(block.text))
            case sdk.ToolUseBlock():
                self.uses[block.id] = block
                self.seen[block.id].set()
            case sdk.ToolResultBlock(tool_use_id=key, content=content):
                use = self.uses.pop(key, None)
                if use and not use.name.startswith(f"mcp__{SERVER}__"):
                    if isinstance(content, list):
                        content = "\n".join(p.get("text", f"[{p['type']}]") for p in content)
                    self.tools.done(
                        key, use.name, use.input, content or "", failed=bool(block.is_error)
                    )


async def _reply(ask: Callable[[Callable[[str | None], None]], None]) -> str | None:
    """Call `ask` with a callback, and await the value that another thread passes to it."""
    reply: Future[str | None] = Future()
    reply.set_running_or_notify_cancel()
    ask(reply.set_result)
    return await asyncio.wrap_future(reply)


async def _allow(*call: object) -> sdk.PermissionResultAllow:
    return sdk.PermissionResultAllow()

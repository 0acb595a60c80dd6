"""The agent programs, such as Claude Code, that this runner keeps alive for its turns."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from omnigent.core.errors import Invalid
from omnigent.core.text import Json
from runners.harnesses.registry import runs_program
from runners.tools.base import Effect, Invocation, Tool, Toolbox, ToolFailure
from runners.tools.runtime import network_errors
from runners.tools.runtime.programs import workspace_for
from runners.turn_context import TurnContext
from sessions_app.agents.spec import OsEnv
from sessions_app.models import Call, CallOutcome, Turn

if TYPE_CHECKING:
    from runners.harnesses.programs.host import Host

MAX_PARKED_SECONDS = 3600  # Then it is stopped, and restarted when the turn resumes.


@dataclass
class _Hosted:
    turn: Turn  # In the state that the last thread to run it left it.
    host: "Host"
    parked_at: float | None = None


_hosted: dict[str, _Hosted] = {}  # By session.
_lock = threading.Lock()


@contextmanager
def program(ctx: TurnContext) -> Iterator[None]:
    """Set `ctx.host` if the harness runs a program, and stop it unless the turn parks."""
    if ctx.turn.background or not runs_program(ctx.spec.executor):
        yield
        return
    hosted = _acquire(ctx)
    ctx.host = hosted.host
    try:
        yield
    finally:
        if ctx.turn.state in Turn.SUSPENDED:
            hosted.parked_at = time.monotonic()
        else:
            hosted.host.stop()
            _unregister(hosted)


def with_program_tools(ctx: TurnContext, tools: Toolbox, open_calls: Sequence[Call]) -> Toolbox:
    """Returns `tools` plus the program's built-in tools that it has asked to run."""
    if (host := ctx.host) is None:
        return tools
    names = {call.name for call in open_calls if call.name not in tools or host.owns(call.call_id)}
    own = {
        name: Tool(name, "", dict, Effect.OUTSIDE, partial(_run_program_tool, host))
        for name in names
    }
    return {**tools, **own}


def sweep() -> None:
    """Stop the programs of parked turns that have ended meanwhile, or have waited too long."""
    parked = [hosted for hosted in _hosted.copy().values() if hosted.parked_at]
    if not parked:
        return
    waiting = Turn.objects.filter(id__in=[hosted.turn.id for hosted in parked], finished_at=None)
    still_open = set(waiting.values_list("id", flat=True))
    for hosted in parked:
        expired = time.monotonic() - (hosted.parked_at or 0) > MAX_PARKED_SECONDS
        if (expired or hosted.turn.id not in still_open) and _unregister(hosted):
            hosted.host.stop()


def _acquire(ctx: TurnContext) -> _Hosted:
    from runners.harnesses.programs.host import Host

    workspace = workspace_for(ctx, default=OsEnv(start_in_scratch=True))
    with _lock:
        earlier = _hosted.get(ctx.session.id)
        if earlier and _parked_just_before(earlier.turn, ctx.turn):
            host, earlier = earlier.host, None
        else:
            host = Host(workspace)
        hosted = _hosted[ctx.session.id] = _Hosted(ctx.turn, host)
    if earlier:  # Two programs must not share one home.
        earlier.host.stop()
    return hosted


def _parked_just_before(earlier: Turn, turn: Turn) -> bool:
    is_previous_claim = (earlier.id, earlier.fence) == (turn.id, turn.fence - 1)
    return is_previous_claim and earlier.state in Turn.SUSPENDED


def _unregister(hosted: _Hosted) -> bool:
    with _lock:
        return _hosted.get(hosted.turn.session_id) is hosted and bool(
            _hosted.pop(hosted.turn.session_id)
        )


def _run_program_tool(host: "Host", inv: Invocation, arguments: Json) -> str:
    if not host.owns(inv.call.call_id):
        raise Invalid(f"{inv.call.name} did not run: it is unknown, or the agent was restarted.")
    output, outcome = host.run_tool(inv.call.call_id, arguments, inv.ctx.abort)
    network_errors.report(inv.ctx, host.take_network_errors())  # Its model has read the 403 itself.
    if outcome != CallOutcome.COMPLETED:
        raise ToolFailure(output, outcome)
    return output

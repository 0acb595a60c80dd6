"""The programs that this runner keeps for turns whose harness is another agent."""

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
from runners.tools.base import Effect, Tool, Toolbox, Use
from runners.tools.workspace import workspace_for
from runners.work import Work
from sessions_app.agents.spec import OsEnv
from sessions_app.models import Call, Turn

if TYPE_CHECKING:
    from runners.harnesses.programs.host import Host

PARKED_SECONDS = 3600  # Then its memory is freed, and it is started again when the turn goes on.


@dataclass
class _Kept:
    turn: Turn  # As the thread that ran it last saw it.
    host: "Host"
    parked_at: float | None = None


_kept: dict[str, _Kept] = {}  # By session.
_lock = threading.Lock()


@contextmanager
def program(work: Work) -> Iterator[None]:
    """Give `work` a host if it needs one. Its program outlasts the block only if the turn parks."""
    if work.turn.background or not runs_program(work.spec.executor):
        yield
        return
    kept = _take(work)
    work.host = kept.host
    try:
        yield
    finally:
        if work.turn.state == Turn.State.PARKED:
            kept.parked_at = time.monotonic()
        else:
            kept.host.stop()
            _drop(kept)


def with_own_tools(work: Work, tools: Toolbox, open_calls: Sequence[Call]) -> Toolbox:
    """`tools`, and those of the program's own that it has asked to run."""
    if (host := work.host) is None:
        return tools
    names = {call.name for call in open_calls if call.name not in tools or host.owns(call.call_id)}
    own = {name: Tool(name, "", dict, Effect.OUTSIDE, partial(_let_run, host)) for name in names}
    return {**tools, **own}


def sweep() -> None:
    """Stop the programs of parked turns that have ended meanwhile, or have waited too long."""
    parked = [kept for kept in _kept.copy().values() if kept.parked_at]
    waiting = Turn.objects.filter(id__in=[kept.turn.id for kept in parked], finished_at=None)
    still_open = set(waiting.values_list("id", flat=True))
    for kept in parked:
        expired = time.monotonic() - (kept.parked_at or 0) > PARKED_SECONDS
        if (expired or kept.turn.id not in still_open) and _drop(kept):
            kept.host.stop()


def _take(work: Work) -> _Kept:
    from runners.harnesses.programs.host import Host

    workspace = workspace_for(work, otherwise=OsEnv(start_in_scratch=True))
    with _lock:
        earlier = _kept.get(work.session.id)
        if earlier and _parked_just_before(earlier.turn, work.turn):
            host, earlier = earlier.host, None
        else:
            host = Host(workspace)
        kept = _kept[work.session.id] = _Kept(work.turn, host)
    if earlier:  # Two programs must not share one home.
        earlier.host.stop()
    return kept


def _parked_just_before(earlier: Turn, turn: Turn) -> bool:
    return (earlier.id, earlier.state, earlier.fence) == (
        turn.id,
        Turn.State.PARKED,
        turn.fence - 1,
    )


def _drop(kept: _Kept) -> bool:
    with _lock:
        return _kept.get(kept.turn.session_id) is kept and bool(_kept.pop(kept.turn.session_id))


def _let_run(host: "Host", use: Use, arguments: Json) -> str:
    if not host.owns(use.call.call_id):
        raise Invalid(f"{use.call.name} did not run: it is unknown, or the agent was restarted.")
    return host.let_run(use.call.call_id, arguments, use.work.abort)

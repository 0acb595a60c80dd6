"""A turn as its runner sees it."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from omnigent.core.abort import Abort
from runners import sizes
from sessions_app import prices
from sessions_app.agents.spec import AgentSpec, Executor
from sessions_app.lifecycle.leases import Lease
from sessions_app.lifecycle.outputs import MAX_INLINE
from sessions_app.models import Session, Turn
from sessions_app.models.agents import Definition
from sessions_app.policies.screen import Screen

if TYPE_CHECKING:
    from runners.harnesses.programs.host import Host


@dataclass
class Work:
    lease: Lease
    abort: Abort
    host: "Host | None" = None  # If the harness is another agent's program.

    @property
    def turn(self) -> Turn:
        return self.lease.turn

    @property
    def session(self) -> Session:
        return self.lease.session

    @cached_property
    def definition(self) -> Definition:
        """The version of the agent that the turn began with."""
        return self.session.agent.definition(self.turn.agent_version)

    @cached_property
    def spec(self) -> AgentSpec:
        return self.session.spec(self.turn.agent_version)

    @cached_property
    def screen(self) -> Screen:
        return Screen(self.lease, self.turn, self.abort)

    @cached_property
    def window(self) -> int:
        """How many tokens the turn's model can read."""
        return prices.context_window(self.executor, self.executor.model or "")

    @property
    def shown_chars(self) -> int:
        """How much of one output the model is shown."""
        return min(sizes.share_in_chars(self.window), MAX_INLINE)

    @property
    def executor(self) -> Executor:
        """The agent's executor, with the session's and the turn's overrides."""
        given = self.spec.executor
        model = self.turn.model_override or self.session.model_override or given.model
        effort = self.session.reasoning_effort or given.reasoning_effort
        return given.model_copy(update={"model": model, "reasoning_effort": effort})

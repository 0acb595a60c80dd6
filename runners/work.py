"""A turn as its runner sees it."""

from dataclasses import dataclass
from functools import cached_property

from omnigent.core.abort import Abort
from sessions_app.agents.spec import AgentSpec, Executor
from sessions_app.lifecycle.leases import Lease
from sessions_app.models import Session, Turn
from sessions_app.models.agents import Definition
from sessions_app.policies.screen import Screen


@dataclass
class Work:
    lease: Lease
    abort: Abort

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

    @property
    def executor(self) -> Executor:
        """The agent's executor, with the session's and the turn's overrides."""
        given = self.spec.executor
        model = self.turn.model_override or self.session.model_override or given.model
        effort = self.session.reasoning_effort or given.reasoning_effort
        return given.model_copy(update={"model": model, "reasoning_effort": effort})

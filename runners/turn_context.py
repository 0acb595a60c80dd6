"""What a runner knows about the turn that it is running."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from omnigent.core.abort import Abort
from omnigent.core.text import Json
from runners.harnesses import token_estimates
from runners.harnesses.base import Caller
from sessions_app.agents.executors import DEFAULT
from sessions_app.agents.spec import AgentSpec
from sessions_app.lifecycle import inputs
from sessions_app.lifecycle.leases import Lease
from sessions_app.lifecycle.outputs import MAX_INLINE
from sessions_app.models import Dispatch, Session, Turn
from sessions_app.models.agents import Definition
from sessions_app.policies.checker import PolicyChecker
from sessions_app.providers import prices, resolution
from sessions_app.providers.resolved import ResolvedExecutor
from sessions_app.workspaces import snapshots

if TYPE_CHECKING:
    from runners.harnesses.programs.host import Host


@dataclass
class TurnContext:
    lease: Lease
    abort: Abort
    host: "Host | None" = None  # If the harness is another agent's program.
    # The ids of calls that were refused because the same send's result is still on its way.
    repeated_sends: set[str] = field(default_factory=set)
    # By MCP server: its instructions; and its connection, with the changes to its tools so far.
    mcp_instructions: dict[str, str] = field(default_factory=dict)
    mcp_tool_changes: dict[str, tuple[Hashable, int]] = field(default_factory=dict)
    providers_changed: bool = False  # Since the executor was resolved.
    caller: Caller = field(init=False)

    def __post_init__(self) -> None:
        self.begin_step()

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
    def policies(self) -> PolicyChecker:
        return PolicyChecker(self.lease, self.turn, self.abort)

    @cached_property
    def run(self) -> Dispatch | None:
        """The run that the turn works on."""
        return inputs.task_of(self.session) if self.session.has_runs and self.turn.task_id else None

    @cached_property
    def output_schema(self) -> Json | None:
        """The JSON Schema that the turn's answer must meet."""
        return self.run.schema(self.spec) if self.run else self.spec.delegation.output_schema

    @property
    def uses_files(self) -> bool:
        """Whether its agent has a workspace, or its tree has been given one. Makes no query."""
        return bool(self.spec.os_env or self.lease.root.repository or self.lease.root.folder)

    @cached_property
    def repository_instructions(self) -> dict[str, str]:
        """The workspace's AGENTS.md and CLAUDE.md, by name."""
        return snapshots.instructions(self.session) if self.uses_files else {}

    @cached_property
    def context_window(self) -> int:
        """The context window of the turn's model, in tokens."""
        return prices.context_window(self.executor, self.executor.model or "")

    @property
    def max_output_chars(self) -> int:
        """How many characters of one tool output the model is shown."""
        return min(token_estimates.max_output_chars(self.context_window), MAX_INLINE)

    @property
    def executor(self) -> ResolvedExecutor:
        """The agent's executor with its provider, and the session's and the turn's overrides."""
        resolved = self._resolved_executor
        model = self.turn.model_override or self.session.model_override
        effort = self.session.reasoning_effort or resolved.reasoning_effort
        if not model or (model, self.spec.executor.harness) == (DEFAULT, DEFAULT):
            model = resolved.model
        if (model, effort) == (resolved.model, resolved.reasoning_effort):
            return resolved
        return resolved.with_model(model).model_copy(update={"reasoning_effort": effort})

    @cached_property
    def _resolved_executor(self) -> ResolvedExecutor:
        session, version = self.session, self.turn.agent_version
        executor, model = self.spec.executor, self.turn.model_override or session.model_override
        if executor.harness == DEFAULT and model:  # The model's name chooses the provider.
            executor = executor.model_copy(update={"model": model})
        return resolution.resolve(executor, session.agent, session.owner_id, version)

    def note_provider_change(self, _: object) -> None:
        self.providers_changed = True

    def begin_step(self) -> None:
        """A provider that has been changed or paused applies from the next step."""
        self.caller = Caller(self.lease)
        if self.providers_changed:
            self.providers_changed = False
            vars(self).pop("_resolved_executor", None)

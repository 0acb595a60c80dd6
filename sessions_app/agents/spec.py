"""The validated form of an agent, the same for both file formats.

A spec is stored as JSON, so a field that is added later needs a default.
"""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra"]
CallForm = Literal["send", "task", "background"]
WorkspaceTool = Literal["read", "write", "edit", "shell"]
Sharing = Literal["none", "non-public", "public"]  # Each allows more than the one before.
SUBTASK_PROMPT = "Do the one task that you are given, and answer with its result alone."
MAX_TREE_DEPTH = 64  # The most levels of children that a tree can have.
SHARING_MODELS = ({"openai-agents", "open-responses", "codex"}, {"anthropic", "claude-sdk"})
Seconds = Annotated[float, Field(gt=0, le=365 * 86400)]


class FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, allow_inf_nan=False)


class Retry(FrozenModel):
    max_retries: int = Field(default=7, ge=0, le=100)
    backoff_base_s: NonNegativeFloat = 2
    backoff_max_s: NonNegativeFloat = 60
    jitter: bool = True
    timeout_per_request_s: Seconds = 300
    retryable_status_codes: tuple[int, ...] = (408, 409, 429, 500, 502, 503, 504, *range(520, 530))


class Price(FrozenModel):
    """US dollars per million tokens. A cache price that is not given is the input price."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cache_read: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


class ScriptedCall(FrozenModel):
    tool: str
    args: dict[str, Any] = {}


class ScriptedStep(FrozenModel):
    """One answer of `harness: scripted`."""

    say: str = ""
    calls: tuple[ScriptedCall, ...] = ()
    delay: float = Field(default=0, ge=0, le=3600)
    after_results: int = Field(default=0, ge=0)


class Executor(FrozenModel):
    harness: str
    model: str | None = None  # None inherits the parent's.
    api_key: str | None = Field(default=None, repr=False)
    base_url: str | None = None
    provider: str | None = None  # Credentials that the operator configures, by name.
    use_responses: bool = True
    options: dict[str, Any] = {}
    reasoning_effort: Effort | None = None
    context_window: PositiveInt | None = None
    price: Price | None = None
    retry: Retry = Retry()
    fallback_models: tuple[str, ...] = ()
    max_iterations: PositiveInt = 1000
    max_repeated_errors: PositiveInt = 10
    allowed_harnesses: tuple[str, ...] = ()
    script: tuple[ScriptedStep, ...] = ()
    command: tuple[str, ...] = ()  # The program of an ACP agent.

    @property
    def has_auth(self) -> bool:
        return bool(self.api_key or self.base_url or self.provider)

    def shares_models_with(self, other: "Executor") -> bool:
        harnesses = {self.harness, other.harness}
        return len(harnesses) == 1 or any(harnesses <= family for family in SHARING_MODELS)

    def with_endpoint_of(self, parent: "Executor") -> "Executor":
        """An executor with no model and no `auth` calls the parent's model as the parent does."""
        if self.model or self.has_auth or not self.shares_models_with(parent):
            return self
        inherited = {
            "api_key": parent.api_key,
            "base_url": parent.base_url,
            "provider": parent.provider,
            "use_responses": self.use_responses and parent.use_responses,
            "context_window": self.context_window or parent.context_window,
            "price": self.price or parent.price,
        }
        return self.model_copy(update=inherited)

    def with_model_of(self, parent: "Executor | None") -> "Executor":
        """An executor with no model runs its parent's."""
        if self.model or parent is None:
            return self
        return self.with_endpoint_of(parent).model_copy(update={"model": parent.model})


class FunctionTool(FrozenModel):
    """A Python function: imported by `callable`, or run by the API client if that is None."""

    name: str
    description: str = ""
    parameters: dict[str, Any] | None = None  # None derives them from the signature.
    callable: str | None = None
    idempotent: bool = False


class McpServer(FrozenModel):
    name: str
    url: str | None = None
    headers: dict[str, str] = Field(default={}, repr=False)
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = Field(default={}, repr=False)
    variables: dict[str, str] = Field(default={}, repr=False)  # Those filled into `args` or `url`.
    tools: tuple[str, ...] | None = None
    idempotent: bool | tuple[str, ...] = False  # All of its tools, or those with these names.
    keep_alive: Annotated[float, Field(gt=0, le=3600)] | None = None  # Seconds without a turn.

    def is_idempotent(self, tool: str) -> bool:
        return self.idempotent if isinstance(self.idempotent, bool) else tool in self.idempotent


class Skill(FrozenModel):
    name: str
    description: str
    text: str
    user_invocable: bool = True
    folder: str  # Within the archive.
    files: tuple[str, ...] = ()  # Relative to `folder`, without SKILL.md.

    @property
    def instructions(self) -> str:
        if not self.files:
            return self.text
        listed = "".join(f"\n- {path}" for path in self.files)
        return f"{self.text}\n\n## Available files\nRead them with read_skill_file.{listed}"


class ProxyCredential(FrozenModel):
    hosts: tuple[str, ...]
    source: Literal["secret", "env", "file", "command"]
    reference: str  # The source's name, path or command line.
    refresh_seconds: float | None = None
    username: str | None = None  # For Basic. None means Bearer.
    variables: tuple[str, ...] = ()


class Sandbox(FrozenModel):
    enabled: bool = True
    write_paths: tuple[str, ...] = ()
    write_files: tuple[str, ...] = ()
    read_paths: tuple[str, ...] = ()
    mask_paths: tuple[str, ...] = ()
    allow_network: bool = False
    egress_rules: tuple[str, ...] = ()  # If there are any, `allow_network` has no effect.
    egress_allow_private_destinations: bool = False
    credential_proxy: tuple[ProxyCredential, ...] = ()
    env_passthrough: tuple[str, ...] = ()
    cwd_allow_hidden: tuple[str, ...] = (".venv",)


class OsEnv(FrozenModel):
    cwd: str = "."
    fork: bool = False
    worktree: Literal["merge", "keep"] | None = None
    start_in_scratch: bool = False
    tools: tuple[WorkspaceTool, ...] = get_args(WorkspaceTool)
    sandbox: Sandbox = Sandbox()


class PolicySpec(FrozenModel):
    name: str
    handler: str
    params: dict[str, Any] | None = None  # If set, the handler is a factory.
    config: dict[str, Any] = {}
    condition: dict[str, tuple[str, ...]] = {}
    set_labels: tuple[str, ...] | None = None  # None allows every label.
    ask_timeout: Seconds | None = None


class Limits(FrozenModel):
    """Caps on a whole tree. None is the server's default for depth and size, else no cap."""

    max_depth: Annotated[int, Field(gt=0, le=MAX_TREE_DEPTH)] | None = None
    max_sessions: PositiveInt | None = None
    max_cost_usd: PositiveFloat | None = None
    max_tokens: PositiveInt | None = None


class Compaction(FrozenModel):
    trigger_threshold: float = Field(default=0.8, gt=0, le=1)
    recent_window: int = Field(default=5, ge=0)


class Subtasks(FrozenModel):
    max_concurrency: PositiveInt | None = None
    executor: Executor | None = None
    prompt: str | None = None
    include_tools: tuple[str, ...] | None = None
    exclude_tools: tuple[str, ...] = ()
    extra_tools: tuple[FunctionTool, ...] = ()
    timeout: Seconds | None = None

    def inherits(self, tool: str) -> bool:
        included = self.include_tools is None or tool in self.include_tools
        return included and tool not in self.exclude_tools


class Delegation(FrozenModel):
    """How a parent may use a sub-agent."""

    call: tuple[CallForm, ...] = ("send",)
    tool_name: str | None = None
    history: Literal["fresh", "persistent"] = "fresh"
    timeout: Seconds | None = None
    max_sessions: PositiveInt | None = None
    output_schema: dict[str, Any] | None = None
    max_repairs: int = Field(default=2, ge=0, le=10)
    task_events: bool = True
    delivery: Literal["inline", "inbox"] | None = None  # None takes the parent's `delivery`.

    def tool_names(self, agent: str) -> dict[CallForm, str]:
        """Returns the tools that call `agent`. With two, `tool_name` names the blocking one."""
        task = self.tool_name or f"task_{agent}"
        renamed = self.tool_name and "task" not in self.call
        background = task if renamed else f"background_{task}"
        names: dict[CallForm, str] = {"task": task, "background": background}
        return {form: name for form, name in names.items() if form in self.call}


class AgentSpec(FrozenModel):
    name: str
    description: str | None = None
    prompt: str = ""
    executor: Executor

    sub_agents: tuple["AgentSpec", ...] = ()
    delegation: Delegation = Delegation()
    subtasks: Subtasks | None = None
    spawn: bool = False
    toolset: Literal["default", "minimal"] = "default"
    delivery: Literal["inline", "inbox"] = "inline"
    limits: Limits = Limits()

    functions: tuple[FunctionTool, ...] = ()
    python_files: tuple[str, ...] = ()  # `tools/python/*.py`, as paths within the archive.
    mcp_servers: tuple[McpServer, ...] = ()
    builtins: tuple[str, ...] = ()
    skills: tuple[Skill, ...] = ()
    tool_timeout: Seconds = 60
    os_env: OsEnv | None = None
    async_enabled: bool = True
    timers: bool = False
    scheduled_tasks: bool = False
    coordination: bool = False
    sharing: Sharing = "none"

    variables: dict[str, Any] = {}
    labels: dict[str, str] = {}
    label_values: dict[str, tuple[str, ...]] = {}
    policies: tuple[PolicySpec, ...] = ()
    ask_timeout: Seconds = 86400
    responder: str | None = None  # A function that answers questions in a person's place.
    compaction: Compaction = Compaction()

    @property
    def is_minimal(self) -> bool:
        return self.toolset == "minimal"

    @property
    def wakes_later(self) -> bool:
        """Whether it can have children that it does not wait for."""
        return self.spawn or any(agent.delegation.call != ("task",) for agent in self.sub_agents)

    def for_subtask(self) -> "AgentSpec":
        """Returns the spec that this agent's subtasks run with."""
        config = self.subtasks or Subtasks()
        inherited = (function for function in self.functions if config.inherits(function.name))
        changes = {
            "prompt": config.prompt or SUBTASK_PROMPT,
            "executor": (config.executor or self.executor).with_endpoint_of(self.executor),
            "functions": (*inherited, *config.extra_tools),
            "builtins": tuple(filter(config.inherits, self.builtins)),
            "delegation": Delegation(timeout=config.timeout),
            "async_enabled": False,
        }
        return self.model_copy(update=changes)

    def executors(self) -> Iterator[tuple[str, Executor]]:
        """Yields every executor in the file, with its agent's name."""
        for agent in (self, *self.descendants()):
            yield agent.name, agent.executor
            if agent.subtasks and agent.subtasks.executor:
                yield agent.name, agent.subtasks.executor

    def descendants(self) -> Iterator["AgentSpec"]:
        """Yields every sub-agent at any depth, breadth first."""
        level = self.sub_agents
        while level:
            yield from level
            level = tuple(below for agent in level for below in agent.sub_agents)

    def executor_above(self, name: str) -> Executor | None:
        """Returns the executor of a sub-agent's parent, with the endpoint that it inherited."""
        level = [(self, self.executor)]
        while level:
            for agent, executor in level:
                if any(below.name == name for below in agent.sub_agents):
                    return executor
            level = [
                (below, below.executor.with_endpoint_of(executor))
                for agent, executor in level
                for below in agent.sub_agents
            ]
        return None

    def sub_agent(self, name: str) -> "AgentSpec | None":
        return next((agent for agent in self.descendants() if agent.name == name), None)

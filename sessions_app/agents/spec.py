"""The validated form of an agent, the same for both file formats.

A spec is stored as JSON, so a field that is added later needs a default.
"""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra"]
CallForm = Literal["send", "task", "background"]
Sharing = Literal["none", "non-public", "public"]  # Each allows more than the one before.
SUBTASK_PROMPT = "Do the one task that you are given, and answer with its result alone."
DEEPEST = 64  # Levels of children in any tree.
Seconds = Annotated[float, Field(gt=0, le=365 * 86400)]


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, allow_inf_nan=False)


class Retry(Part):
    max_retries: int = Field(default=7, ge=0, le=100)
    backoff_base_s: NonNegativeFloat = 2
    backoff_max_s: NonNegativeFloat = 60
    jitter: bool = True
    timeout_per_request_s: Seconds = 300
    retryable_status_codes: tuple[int, ...] = (408, 409, 429, 500, 502, 503, 504, *range(520, 530))


class Price(Part):
    """US dollars per million tokens. A cache price that is not given is the input price."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cache_read: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


class ScriptedCall(Part):
    tool: str
    args: dict[str, Any] = {}


class ScriptedStep(Part):
    """One answer of `harness: scripted`."""

    say: str = ""
    calls: tuple[ScriptedCall, ...] = ()
    delay: float = Field(default=0, ge=0, le=3600)
    after_results: int = Field(default=0, ge=0)


class Executor(Part):
    harness: str
    model: str | None = None  # None takes the parent's.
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
    allowed_harnesses: tuple[str, ...] = ()
    script: tuple[ScriptedStep, ...] = ()
    command: tuple[str, ...] = ()  # The program of an ACP agent.


class FunctionTool(Part):
    """A Python function: imported by `callable`, or run by the API client if that is None."""

    name: str
    description: str = ""
    parameters: dict[str, Any] | None = None  # None derives them from the signature.
    callable: str | None = None


class McpServer(Part):
    name: str
    url: str | None = None
    headers: dict[str, str] = Field(default={}, repr=False)
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = Field(default={}, repr=False)
    tools: tuple[str, ...] | None = None


class Skill(Part):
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


class Sandbox(Part):
    enabled: bool = True
    write_paths: tuple[str, ...] = ()
    write_files: tuple[str, ...] = ()
    read_paths: tuple[str, ...] = ()
    mask_paths: tuple[str, ...] = ()
    allow_network: bool = False
    env_passthrough: tuple[str, ...] = ()
    cwd_allow_hidden: tuple[str, ...] = (".venv",)


class OsEnv(Part):
    cwd: str = "."
    fork: bool = False
    start_in_scratch: bool = False
    sandbox: Sandbox = Sandbox()


class PolicySpec(Part):
    name: str
    handler: str
    params: dict[str, Any] | None = None  # Given: the handler is a factory.
    config: dict[str, Any] = {}
    condition: dict[str, tuple[str, ...]] = {}
    set_labels: tuple[str, ...] | None = None  # None may write any.
    ask_timeout: Seconds | None = None


class Limits(Part):
    """Caps on a whole tree. None is the server's default for depth and size, else no cap."""

    max_depth: Annotated[int, Field(gt=0, le=DEEPEST)] | None = None
    max_sessions: PositiveInt | None = None
    max_cost_usd: PositiveFloat | None = None
    max_tokens: PositiveInt | None = None


class Compaction(Part):
    trigger_threshold: float = Field(default=0.8, gt=0, le=1)
    recent_window: int = Field(default=5, ge=0)


class Subtasks(Part):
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


class Delegation(Part):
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
        """The tools that offer `agent`. Of two, `tool_name` names the blocking one."""
        task = self.tool_name or f"task_{agent}"
        renamed = self.tool_name and "task" not in self.call
        background = task if renamed else f"background_{task}"
        names: dict[CallForm, str] = {"task": task, "background": background}
        return {form: name for form, name in names.items() if form in self.call}


class AgentSpec(Part):
    name: str
    description: str | None = None
    prompt: str = ""
    executor: Executor

    sub_agents: tuple["AgentSpec", ...] = ()
    delegation: Delegation = Delegation()
    subtasks: Subtasks | None = None
    spawn: bool = False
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
    def wakes_later(self) -> bool:
        """It can have children that it does not wait for."""
        return self.spawn or any(agent.delegation.call != ("task",) for agent in self.sub_agents)

    def for_subtask(self) -> "AgentSpec":
        """The agent that runs this one's subtasks."""
        config = self.subtasks or Subtasks()
        inherited = (function for function in self.functions if config.inherits(function.name))
        changes = {
            "prompt": config.prompt or SUBTASK_PROMPT,
            "executor": config.executor or self.executor,
            "functions": (*inherited, *config.extra_tools),
            "builtins": tuple(filter(config.inherits, self.builtins)),
            "delegation": Delegation(timeout=config.timeout),
            "async_enabled": False,
        }
        return self.model_copy(update=changes)

    def descendants(self) -> Iterator["AgentSpec"]:
        """Every sub-agent at any depth, each level before the one below it."""
        level = self.sub_agents
        while level:
            yield from level
            level = tuple(below for agent in level for below in agent.sub_agents)

    def sub_agent(self, name: str) -> "AgentSpec | None":
        return next((agent for agent in self.descendants() if agent.name == name), None)

"""What the API answers. The views build plain dicts, and the tests hold them to these shapes."""

from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from omnigent.core.text import Json

T = TypeVar("T")


class Answer(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    @classmethod
    def model_parametrized_name(cls, params: tuple[Any, ...]) -> str:
        return params[0].__name__ + cls.__name__


class Open(Answer):
    model_config = ConfigDict(extra="allow")


class List(Answer, Generic[T]):
    object: Literal["list"]
    data: list[T]


class Page(Answer, Generic[T]):
    object: Literal["list"]
    data: list[T]
    first_id: str | None
    last_id: str | None
    """Pass it as `after` for the next page."""
    has_more: bool


class Cause(Open):
    code: str
    message: str


class Refusal(Answer):
    error: Cause
    detail: str | None = None


class Problem(Answer):
    type: str
    loc: list[str | int]
    msg: str


class InvalidFields(Answer):
    detail: list[Problem]


class Deleted(Answer):
    deleted: Literal[True]
    id: str | None = None
    object: str | None = None


class Identified(Answer):
    id: str
    created_at: int
    """Seconds since 1970, as all times are."""


class Item(Identified, Open):
    """With the keys of its type, such as `role` and `content`, beside these."""

    type: str
    status: Literal["completed", "action_required"]
    response_id: str | None = None
    created_by: str | None = None


class NestedItem(Item):
    data: Json


class ElicitationRequest(Answer):
    type: Literal["response.elicitation_request"]
    elicitation_id: str
    method: str
    params: Json


class Elicitation(Open):
    status: Literal["pending", "resolved"]
    message: str | None = None


class SessionBase(Identified):
    agent_id: str
    agent_name: str
    status: Literal["idle", "running", "failed"]
    updated_at: int
    labels: dict[str, str]
    archived: bool
    permission_level: int
    """1 read, 2 edit, 3 manage, 4 owner."""
    title: str | None = None
    runner_id: str | None = None
    parent_session_id: str | None = None
    reasoning_effort: str | None = None
    external_session_id: str | None = None


class SessionRow(SessionBase):
    owner: str
    pending_elicitations_count: int


class Session(SessionBase):
    items: list[NestedItem]
    """The latest 100."""
    runner_online: bool
    root_conversation_id: str
    kind: Literal["default", "sub_agent"]
    sub_agent_name: str | None
    model_override: str | None
    variables: Json
    limits: dict[str, float]
    workspace: str | None
    last_task_error: Cause | None
    pending_elicitations: list[ElicitationRequest]
    active_response_id: str | None
    last_total_tokens: int | None
    usage_by_model: dict[str, Json]
    total_cost_usd: float | None
    harness: str | None
    llm_model: str | None
    context_window: int | None
    warnings: list[str] = []


class UploadedSession(Answer):
    session_id: str
    agent_id: str
    agent_name: str
    warnings: list[str]


class Child(Identified):
    object: Literal["child_session"]
    parent_session_id: str
    kind: Literal["sub_agent"]
    title: str | None
    tool: str | None
    session_name: str | None
    agent_id: str
    updated_at: int
    labels: dict[str, str]
    busy: bool
    current_task_status: str | None
    last_task_error: Cause | None
    last_message_preview: str | None
    pending_elicitations_count: int


class Accepted(Answer):
    queued: bool
    item_id: str | None = None
    denied: bool = False
    reason: str | None = None
    pending: bool = False
    """The message waits for approval."""
    elicitation_id: str | None = None


class Task(Identified):
    object: Literal["task"]
    form: Literal["send", "task", "background", "subtask", "subtasks", "tool"]
    agent_name: str
    objective: str
    child_session_id: str | None
    status: Literal["waiting", "running", "completed", "failed", "cancelled"]
    completed: bool
    result: str | None
    error: str | None
    usage: Json | None


class Tokens(Answer):
    input_tokens: int
    output_tokens: int
    cost_usd: float | None


class ModelCall(Identified, Tokens):
    object: Literal["model_call"]
    session_id: str
    response_id: str | None
    agent_name: str
    provider: str
    model: str
    cache_read_tokens: int
    cache_write_tokens: int


class Spending(Tokens):
    total_tokens: int


class DaySpending(Spending):
    day: str = Field(json_schema_extra={"format": "date"})
    model_calls: int


class ModelSpending(Spending):
    provider: str
    model: str
    model_calls: int


class SessionSpending(Identified, Spending):
    title: str | None
    updated_at: int
    models: dict[str, float]


class UsageReport(Answer):
    object: Literal["usage_report"]
    cost_today: float
    cost_last_7d: float
    cost_last_30d: float
    total_cost_usd: float
    daily_costs: list[DaySpending]
    models: list[ModelSpending]
    sessions: list[SessionSpending]


class Named(Open):
    name: str


class Agent(Identified):
    object: Literal["agent"]
    name: str
    version: int
    description: str | None
    updated_at: int | None
    harness: str | None
    builtin: bool
    skills: list[Named]
    policies: list[Named]
    mcp_servers: list[Named]
    tools: list[Named]
    terminals: list[Json]
    warnings: list[str]


class FileFacts(Answer):
    filename: str
    bytes: int
    produced: bool
    content_type: str
    created_at: int


class Resource(Answer):
    id: str
    object: Literal["session.resource"]
    session_id: str
    name: str


class File(Resource):
    type: Literal["file"]
    metadata: FileFacts


class FileCopy(Answer):
    new_id: str
    filename: str
    content_type: str


class CopiedFiles(Answer):
    object: Literal["session.files.copied"]
    session_id: str
    mapping: dict[str, FileCopy]


class Workspace(Resource):
    type: Literal["environment"]
    metadata: Json


class Located(Answer):
    object: str
    path: str


class Entry(Located):
    id: str
    name: str
    type: Literal["file", "directory"]
    bytes: int | None
    modified_at: int | None


class Change(Entry):
    status: str


class FileContent(Located):
    content_type: str
    bytes: int
    truncated: bool
    encoding: Literal["utf-8", "base64"]
    content: str


class Written(Located):
    operation: Literal["write"]
    created: bool
    bytes_written: int
    entry: Entry


class Edited(Located):
    operation: Literal["edit"]
    replacements: int
    bytes_after: int
    entry: Entry


class Removed(Located):
    operation: Literal["delete"]
    deleted: Literal[True]
    type: Literal["file", "directory"]


class Diff(Located):
    before: str | None
    after: str | None


class ShellResult(Answer):
    object: str
    exit_code: int | None
    timed_out: bool
    error: str | None = None
    shell: str
    cwd: str
    stdout: str
    stderr: str


class Comment(Identified):
    conversation_id: str
    path: str
    body: str
    start_index: int
    end_index: int
    anchor_content: str | None
    status: Literal["draft", "addressed"]
    created_by: str
    updated_at: int


class SentComments(Answer):
    formatted_message: str
    sent_comment_ids: list[str]


class Permission(Answer):
    user_id: str
    conversation_id: str
    level: int


class Permissions(Answer):
    permissions: list[Permission]
    next_cursor: None


class Owner(Answer):
    owner: str


class Policy(Identified):
    object: Literal["session.policy", "default_policy"]
    name: str
    type: Literal["python"]
    handler: str
    factory_params: Json | None
    enabled: bool
    source: Literal["session", "server"]
    updated_at: int | None


class Handler(Answer):
    handler: str
    kind: Literal["factory", "callable"]
    name: str
    description: str
    params_schema: Json | None


class Decision(Answer):
    result: Literal["POLICY_ACTION_ALLOW", "POLICY_ACTION_ASK", "POLICY_ACTION_DENY"]
    reason: str | None = None
    data: Any = None


class ImportedItems(Answer):
    session_id: str
    status: Literal["imported"]
    item_count: int


class ImportedTree(Answer):
    session_id: str
    source: str
    external_session_id: str
    title: str | None
    sub_agents: int
    items_added: int
    skipped_rows: dict[str, int]


class ImportedTranscripts(Answer):
    sessions: list[ImportedTree]
    refused: list[str]


class RunnerStatus(Answer):
    runner_id: str
    online: bool


class Runner(RunnerStatus):
    harnesses: list[str]


class Runners(Answer):
    data: list[Runner]


class Me(Answer):
    user_id: str
    is_admin: bool


class Info(Answer):
    server_version: str
    implementation: str
    single_user: bool
    accounts_enabled: bool
    login_url: str | None
    needs_setup: bool
    sharing_mode: str
    public_sharing_enabled: bool
    features: Json


class Version(Answer):
    version: str


class Health(Answer):
    status: Literal["ok"]
    session: Json | None = None


class Readiness(Answer):
    status: Literal["ready", "unavailable"]
    checks: dict[str, bool]

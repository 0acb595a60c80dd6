"""The types of the objects that several routes or events share.

The server builds plain dicts. These types describe them in the OpenAPI document, against which
the tests check real answers.
"""

from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from omnigent.core.text import Json

T = TypeVar("T")


class Answer(BaseModel):
    model_config = ConfigDict(defer_build=True)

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
    last_id: str | None = Field(description="Pass it as `after` for the next page.")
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
    created_at: int = Field(description="Seconds since 1970, as all times are.")


class Item(Identified, Open):
    """With the keys of its type, such as `role` and `content`, beside these."""

    type: str
    status: Literal["completed", "action_required"]
    outcome: Literal["completed", "failed", "denied", "cancelled", "unknown"] | None = None
    response_id: str | None = None
    created_by: str | None = None


class NestedItem(Item):
    data: Json


class OutputItem(Item):
    status: Literal["in_progress", "completed", "action_required"]  # type: ignore[assignment]


class ConsumedInput(Answer):
    item_id: str
    type: str
    data: Json


class Response(Identified):
    object: Literal["response"]
    status: Literal["in_progress", "completed", "failed", "cancelled"]
    model: str = Field(description="The agent's name.")
    output: list[Json] = Field(description="Always empty: each item has an event of its own.")
    usage: Json | None
    error: Cause | None


class Interruption(Answer):
    requested_at: int


class ElicitationRequest(Answer):
    type: Literal["response.elicitation_request"]
    elicitation_id: str
    method: str
    params: Json


Outcome = Literal["completed", "failed", "cancelled", "denied", "over_budget"]


class SessionBase(Identified):
    agent_id: str
    agent_name: str
    status: Literal["idle", "running", "failed"]
    outcome: Outcome | None
    updated_at: int
    labels: dict[str, str]
    archived: bool
    permission_level: int = Field(description="1 read, 2 edit, 3 manage, 4 owner.")
    title: str | None = None
    runner_id: str | None = None
    parent_session_id: str | None = None
    reasoning_effort: str | None = None
    external_session_id: str | None = None


class SearchMatch(Answer):
    session_id: str = Field(description="The listed session, or the descendant that has the match.")
    item_id: str
    snippet: str


class SessionRow(SessionBase):
    owner: str
    pending_elicitations_count: int
    search_match: SearchMatch | None = Field(None, description="If a message has a searched word.")


class Session(SessionBase):
    items: list[NestedItem] = Field(description="The latest 100.")
    runner_online: bool
    root_conversation_id: str
    kind: Literal["default", "sub_agent"]
    sub_agent_name: str | None
    model_override: str | None
    variables: Json
    limits: dict[str, float]
    workspace: str | None
    repository: dict[str, str | None] | None = Field(
        description="On a top-level session: `url`, `ref`, `secret` and the starting `commit`."
    )
    last_task_error: Cause | None
    pending_elicitations: list[ElicitationRequest]
    active_response_id: str | None
    waiting_for: str | None = Field(description="In words, the rate limit that its turn waits for.")
    last_total_tokens: int | None
    usage_by_model: dict[str, Json]
    total_cost_usd: float | None
    harness: str | None
    llm_model: str | None
    context_window: int | None
    warnings: list[str] = []


class ChildSummary(Identified):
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
    outcome: Outcome | None = None
    current_task_status: str | None
    last_task_error: Cause | None
    last_message_preview: str | None


class Child(ChildSummary):
    outcome: Outcome | None
    pending_elicitations_count: int


class Accepted(Answer):
    queued: bool
    item_id: str | None = None
    denied: bool = False
    reason: str | None = None
    pending: bool = Field(False, description="The message waits for approval.")
    elicitation_id: str | None = None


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


class Policy(Identified):
    object: Literal["session.policy", "default_policy"]
    name: str
    type: Literal["python"]
    handler: str
    factory_params: Json | None
    enabled: bool
    source: Literal["session", "server"]
    updated_at: int | None

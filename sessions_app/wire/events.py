"""The events of a session's stream. `/openapi.json` publishes each class with its docstring.

A field annotated as `Annotated[A, B]` holds an `A` in Python, and is published as a `B`.
"""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, dataclass_transform

from omnigent.core.text import Json
from sessions_app.models import Item
from sessions_app.wire import answers

OMITTED: Any = object()  # The default of a field that is left out of the JSON unless it is given.
TYPES: dict[str, type["Event"]] = {}


@dataclass_transform()
class Event:
    """Each subclass is a dataclass. One that gives a `name` is an event; the others are bases."""

    type: ClassVar[str]

    def __init_subclass__(cls, name: str | None = None) -> None:
        dataclass(cls, eq=False, repr=False)
        if name:
            cls.type = name
            TYPES[name] = cls

    def fields(self) -> Json:
        return {name: value for name, value in vars(self).items() if value is not OMITTED}

    def body(self) -> Json:
        return {"type": self.type, **self.fields()}


# Made by the stream itself, and never stored.


class Heartbeat(Event, name="session.heartbeat"):
    """Sent first, with the tree's latest event id, and then at intervals."""

    last_event_id: int = OMITTED


class StreamReset(Event, name="session.reset"):
    """The id to resume from is too old or unknown. Read the session again."""


# Sent while a model answers. They are not stored, except for the text of a denial.


class ResponseProgress(Event):
    response_id: str


class TextDelta(ResponseProgress, name="response.output_text.delta"):
    """The next piece of the answer."""

    delta: str


class TextDraft(ResponseProgress, name="response.output_text.draft"):
    """The whole answer so far, for a stream that was opened with `draft_of`."""

    text: str


class TextReset(ResponseProgress, name="response.output_text.reset"):
    """A retry is giving a different answer. Discard the deltas so far."""


class ReasoningStarted(ResponseProgress, name="response.reasoning.started"):
    """The model has begun to reason."""


class ReasoningDelta(ResponseProgress, name="response.reasoning_text.delta"):
    """The next piece of the model's reasoning."""

    delta: str


class ResponseRetry(ResponseProgress, name="response.retry"):
    """A model call failed, and will be retried."""

    source: Literal["llm"]
    attempt: int
    max_attempts: int
    delay_seconds: float
    error: Annotated[Json, answers.Cause]


# Turns and their items.


class RateLimitWait(ResponseProgress, name="response.rate_limit"):
    """The turn waits for room at the provider `waiting_for`. If that is null, it goes on."""

    waiting_for: str | None


class ResponseChange(Event):
    response: Annotated[Json, answers.Response]


class ResponseInProgress(ResponseChange, name="response.in_progress"):
    """A turn has begun."""


class ResponseCompleted(ResponseChange, name="response.completed"):
    """A turn has ended with an answer."""


class ResponseFailed(ResponseChange, name="response.failed"):
    """A turn has failed."""


class ResponseCancelled(ResponseChange, name="response.cancelled"):
    """A turn was cancelled."""


ENDINGS: dict[str, type[ResponseChange]] = {  # By the turn's state.
    "completed": ResponseCompleted,
    "failed": ResponseFailed,
    "cancelled": ResponseCancelled,
}


class ItemChange(Event):
    """The stored event refers to its item, which `wire.frame` adds when the event is sent."""

    item: Item

    def fields(self) -> Json:
        return {name: value for name, value in super().fields().items() if name != "item"}


class InputConsumed(ItemChange, name="session.input.consumed"):
    """A user's message or a child's notice was stored."""

    published_as: ClassVar[Json] = {"data": answers.ConsumedInput}


class OutputItemDone(ItemChange, name="response.output_item.done"):
    """An item was stored. A call is sent as `in_progress`, then again with its final status."""

    status: str = OMITTED  # Overrides the item's own.
    published_as: ClassVar[Json] = {"item": answers.OutputItem}


class OutputFileDone(Event, name="response.output_file.done"):
    """The agent has produced a file for its user."""

    file_id: str
    filename: str
    content_type: str


class CompactionStarted(ResponseProgress, name="response.compaction.in_progress"):
    """The history is being summarised."""


class CompactionCompleted(Event, name="response.compaction.completed"):
    """The history has been summarised."""

    total_tokens: int


class ElicitationRequested(Event, name="response.elicitation_request"):
    """An approval or a question waits for a person, in this session or in a descendant."""

    elicitation_id: str
    method: str
    params: Json


class ElicitationResolved(Event, name="response.elicitation_resolved"):
    """An approval or a question was answered, was cancelled or has expired."""

    elicitation_id: str
    action: Annotated[str, Literal["accept", "decline", "cancel"]]


# The session.


class StatusChanged(Event, name="session.status"):
    """The session's status or outcome has changed."""

    status: Annotated[str, Literal["idle", "running", "waiting", "failed"]]
    error: Annotated[Json | None, answers.Cause | None]
    # Events that an earlier version stored may lack these.
    outcome: Annotated[str | None, answers.Outcome | None] = OMITTED
    response_id: str | None = OMITTED


class Interrupted(Event, name="session.interrupted"):
    """The session's work was stopped."""

    data: Annotated[Json, answers.Interruption]


class TitleChanged(Event, name="session.title"):
    """The session has a new title."""

    title: str | None


class ModelChanged(Event, name="session.model"):
    """The session has a new model."""

    model: str | None


class UsageChanged(Event, name="session.usage"):
    """The totals of the session and its descendants have grown."""

    usage_by_model: dict[str, Json]
    total_cost_usd: float | None
    context_tokens: int | None = OMITTED
    context_window: int | None = OMITTED


class ResourceCreated(Event, name="session.resource.created"):
    """A file was added."""

    resource: Annotated[Json, answers.File]


class ResourceDeleted(Event, name="session.resource.deleted"):
    """A file was deleted."""

    resource_id: str
    resource_type: Literal["file"]
    session_id: str


class WorkspaceChanged(Event, name="session.changed_files.invalidated"):
    """A tool may have changed the workspace."""

    session_id: str


# Children and tasks, on the parent's stream.


class ChildCreated(Event, name="session.created"):
    """A child was created."""

    child_session_id: str
    agent_id: str
    parent_session_id: str
    title: str | None


class ChildUpdated(Event, name="session.child_session.updated"):
    """A child's status has changed."""

    child_session_id: str
    child: Annotated[Json, answers.ChildSummary]


class ChildDeleted(Event, name="session.deleted"):
    """A child was deleted."""

    child_session_id: str


class RunEnded(Event, name="session.run.ended"):
    """A run of this session has ended. `GET /v1/runs/{run_id}` has its result."""

    run_id: str


class TaskChange(Event):
    task_id: str
    agent_name: str
    objective: str
    child_session_id: str | None


class TaskStarted(TaskChange, name="session.task.started"):
    """Delegated work has begun."""

    parent_tool_call_id: str


class TaskCompleted(TaskChange, name="session.task.completed"):
    """Delegated work has ended with a result."""

    result: str
    usage: Json | None


class TaskFailed(TaskChange, name="session.task.failed"):
    """Delegated work has failed, or was cancelled."""

    status: Annotated[str, Literal["failed", "cancelled"]]
    error: str
    content: str
    usage: Json | None

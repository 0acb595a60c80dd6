"""What each route takes and gives. A new route needs a line here."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from omnigent.core.text import Json
from sessions_app.api import (
    agents,
    comments,
    elicitations,
    files,
    imports,
    outside,
    permissions,
    policies,
    session_fields,
    session_list,
    sessions,
    stream,
    workspace,
)
from sessions_app.api.events import MAX_EVENTS
from sessions_app.api.openapi import answers as a
from sessions_app.api.openapi.events import Event
from sessions_app.api.paging import PageQuery
from sessions_app.api.parsing import Shape, Text
from sessions_app.coordination.claude.payloads import Hook


@dataclass(frozen=True)
class Route:
    """A shape is a `Shape`, a type that pydantic knows, or a JSON Schema."""

    summary: str
    answer: Any  # Or the media type of an answer that is not JSON, or None for no body.
    _: KW_ONLY
    status: int = 200
    query: Sequence[Any] = ()
    body: Any = None
    form: Any = None  # A multipart body.
    others: dict[int, Any] = field(default_factory=dict)  # Answers under another status.


class HealthQuery(Shape):
    session_id = Text(required=False, allow_blank=True)


class McpQuery(Shape):
    session = Text(required=False, help_text="The `session_id` of calls that give none.")


class JsonRpc(BaseModel):
    jsonrpc: Literal["2.0"]
    id: str | int | None = None
    method: str | None = None
    params: Json | None = None
    result: Json | None = None
    error: Json | None = None


def _policies(path: str, whose: str) -> dict[str, Route]:
    one = f"{path}/{{policy_id}}"
    return {
        f"GET {path}": Route(f"List {whose} policies.", a.List[a.Policy]),
        f"POST {path}": Route(f"Add to {whose} policies.", a.Policy, body=policies.NewPolicy),
        f"GET {one}": Route("Read a policy.", a.Policy),
        f"PATCH {one}": Route("Change a policy.", a.Policy, body=policies.PolicyChange),
        f"DELETE {one}": Route("Remove a policy.", a.Deleted),
    }


S = "/v1/sessions/{session_id}"
W = f"{S}/resources/environments/default"
PAGED = [PageQuery]
FOLDER = Route("List the workspace's top folder.", a.Page[a.Entry], query=[workspace.FolderQuery])

# By the heading under which the document lists them.
ROUTES: dict[str, dict[str, Route]] = {
    "Sessions": {
        "GET /v1/sessions": Route(
            "List sessions.", a.Page[a.SessionRow], query=[session_list.SessionQuery]
        ),
        "POST /v1/sessions": Route(
            "Make a session of a stored agent, or of an uploaded one.",
            a.Session | a.UploadedSession,
            status=201,
            body=session_fields.NewSession,
            form=session_fields.NewSessionForm,
        ),
        f"GET {S}": Route("Read a session.", a.Session, query=[sessions.SnapshotQuery]),
        f"PATCH {S}": Route("Change a session.", a.Session, body=session_fields.SessionChange),
        f"DELETE {S}": Route("Delete a session with its descendants and files.", a.Deleted),
        f"POST {S}/events": Route(
            "Send an event, or a list that is taken whole or not at all.",
            a.Accepted | list[a.Accepted],
            status=202,
            body=Event | Annotated[list[Event], Field(min_length=1, max_length=MAX_EVENTS)],
        ),
        f"GET {S}/stream": Route(
            "Follow a session's events.", "text/event-stream", query=[stream.StreamQuery]
        ),
        f"GET {S}/items": Route("List the transcript.", a.Page[a.Item], query=[sessions.ItemQuery]),
        f"POST {S}/fork": Route(
            "Copy the history to a new session.", a.Session, status=201, body=session_fields.Fork
        ),
        f"GET {S}/elicitations/{{elicitation_id}}": Route(
            "Read an approval or a question.", a.Elicitation
        ),
        f"POST {S}/elicitations/{{elicitation_id}}/resolve": Route(
            "Answer an approval or a question.", a.Accepted, status=202, body=elicitations.Verdict
        ),
        "POST /v1/imports": Route(
            "Import a conversation's items.", a.ImportedItems, status=201, body=imports.Import
        ),
        "POST /v1/imports/transcripts": Route(
            "Import the files of Claude Code or Codex sessions.",
            a.ImportedTranscripts,
            status=201,
            form=imports.TranscriptForm,
        ),
    },
    "Delegation and usage": {
        f"GET {S}/child_sessions": Route(
            "List the open children.", a.Page[a.Child], query=[sessions.ChildQuery]
        ),
        f"GET {S}/tasks": Route("List what a session has delegated.", a.Page[a.Task], query=PAGED),
        f"POST {S}/tasks/{{task_id}}/cancel": Route("Cancel a task.", a.Task),
        f"GET {S}/usage": Route("List a tree's model calls.", a.Page[a.ModelCall], query=PAGED),
        "GET /v1/usage": Route("Sum up what your sessions have spent.", a.UsageReport),
    },
    "Agents": {
        "GET /v1/agents": Route("List agents.", a.Page[a.Agent], query=[agents.AgentQuery]),
        "POST /v1/agents": Route("Store an agent.", a.Agent, form=agents.BundleForm),
        "GET /v1/agents/{agent_id}": Route("Read an agent.", a.Agent),
        "DELETE /v1/agents/{agent_id}": Route(
            "Delete an agent.", a.Deleted, query=[agents.RemovalQuery]
        ),
        f"GET {S}/agent": Route("Read a session's agent.", a.Agent),
        f"PUT {S}/agent": Route("Store a new version of it.", a.Agent, form=agents.BundleForm),
        f"GET {S}/agent/contents": Route("Download it, with keys masked.", "application/gzip"),
    },
    "Files": {
        f"GET {S}/resources/files": Route("List a session's files.", a.Page[a.File], query=PAGED),
        f"POST {S}/resources/files": Route("Add a file.", a.File, status=201, form=files.FileForm),
        f"POST {S}/resources/files:copy": Route(
            "Copy files from an ancestor.", a.CopiedFiles, body=files.Copy
        ),
        f"GET {S}/resources/files/{{file_id}}": Route("Read a file's metadata.", a.File),
        f"DELETE {S}/resources/files/{{file_id}}": Route("Delete a file.", a.Deleted),
        f"GET {S}/resources/files/{{file_id}}/content": Route("Download a file.", "*/*"),
    },
    "Workspace": {
        f"GET {S}/resources/environments": Route("List workspaces.", a.Page[a.Workspace]),
        f"GET {W}": Route("Read the workspace.", a.Workspace),
        f"GET {W}/filesystem": FOLDER,
        f"GET {W}/filesystem/": FOLDER,
        f"GET {W}/filesystem/{{path}}": Route(
            "Read a file, or list a folder.", a.FileContent | a.Page[a.Entry], query=FOLDER.query
        ),
        f"PUT {W}/filesystem/{{path}}": Route("Write a file.", a.Written, body=workspace.Content),
        f"PATCH {W}/filesystem/{{path}}": Route(
            "Replace text that occurs once.", a.Edited, body=workspace.Replacement
        ),
        f"DELETE {W}/filesystem/{{path}}": Route(
            "Delete a file or a folder.", a.Removed, query=[workspace.DeletionQuery]
        ),
        f"GET {W}/changes": Route("List the files that have changed.", a.Page[a.Change]),
        f"GET {W}/diff/{{path}}": Route("Read a file before and after.", a.Diff),
        f"GET {W}/search": Route("Find by name.", a.Page[a.Entry], query=[workspace.SearchQuery]),
        f"POST {W}/shell": Route("Run a command.", a.ShellResult, body=workspace.ShellCommand),
    },
    "Sharing and comments": {
        f"GET {S}/owner": Route("Name the owner.", a.Owner),
        f"GET {S}/permissions": Route("List who has access.", a.Permissions),
        f"PUT {S}/permissions": Route("Give access.", a.Permission, body=permissions.Permission),
        f"DELETE {S}/permissions/{{user_id}}": Route("Take access away.", None, status=204),
        f"GET {S}/comments": Route(
            "List review comments.", list[a.Comment], query=[comments.CommentQuery]
        ),
        f"POST {S}/comments": Route("Add a comment.", a.Comment, body=comments.NewComment),
        f"POST {S}/comments/send": Route(
            "Make comments into a message.", a.SentComments, body=comments.Sending
        ),
        f"PATCH {S}/comments/{{comment_id}}": Route(
            "Change a comment.", a.Comment, body=comments.CommentChange
        ),
        f"DELETE {S}/comments/{{comment_id}}": Route("Delete a comment.", a.Deleted),
    },
    "Policies": {
        **_policies(f"{S}/policies", "a session's"),
        f"POST {S}/policies/evaluate": Route(
            "Judge something that happens elsewhere.", a.Decision, body=policies.Evaluation
        ),
        **_policies("/v1/policies", "the server's"),
        "GET /v1/policy-registry": Route("List the built-in policies.", a.List[a.Handler]),
    },
    "Outside agents": {
        "POST /v1/hooks/claude": Route(
            "Take a hook of Claude Code, and answer in its format.",
            Json,
            query=[outside.HookQuery],
            body=Hook,
        ),
        "POST /mcp": Route(
            "The tools of environments, over MCP's streamable HTTP.",
            JsonRpc,
            query=[McpQuery],
            body=JsonRpc,
            others={202: None, 400: JsonRpc | a.Refusal, 406: JsonRpc},
        ),
    },
    "Server": {
        "GET /v1/me": Route("Say who you are.", a.Me),
        "GET /v1/info": Route("Describe this server.", a.Info),
        "GET /api/version": Route("Name the release of Omnigent whose API this is.", a.Version),
        "GET /health": Route("Show that the process is up.", a.Health, query=[HealthQuery]),
        "GET /ready": Route("Check database and Redis.", a.Readiness, others={503: a.Readiness}),
        "GET /metrics": Route("Give Prometheus its metrics. For admins.", "text/plain"),
        "GET /v1/runners": Route("List the runners that are online.", a.Runners),
        "GET /v1/runners/{runner_id}/status": Route("Check a runner.", a.RunnerStatus),
        "GET /openapi.json": Route("Give this document.", Json),
    },
}

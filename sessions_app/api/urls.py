"""The API's routes."""

from django.urls import include, path

from sessions_app.api import (
    agents,
    comments,
    coordination,
    elicitations,
    events,
    files,
    monitoring,
    permissions,
    policies,
    probes,
    runners,
    sessions,
    stream,
    workspace,
)

workspace_routes = [
    path("filesystem", workspace.Folder.as_view()),
    path("filesystem/", workspace.Folder.as_view()),
    path("filesystem/<path:path>", workspace.Filesystem.as_view()),
    path("changes", workspace.Changes.as_view()),
    path("diff/<path:path>", workspace.Diff.as_view()),
    path("search", workspace.Search.as_view()),
    path("shell", workspace.Shell.as_view()),
]

session_routes = [
    path("events", events.Events.as_view()),
    path("stream", stream.Stream.as_view()),
    path("items", sessions.Items.as_view()),
    path("child_sessions", sessions.ChildSessions.as_view()),
    path("fork", sessions.Fork.as_view()),
    path("owner", permissions.Owner.as_view()),
    path("permissions", permissions.Permissions.as_view()),
    path("permissions/<user_id>", permissions.PermissionDetail.as_view()),
    path("comments", comments.Comments.as_view()),
    path("comments/send", comments.SendComments.as_view()),
    path("comments/<comment_id>", comments.CommentDetail.as_view()),
    path("agent", agents.SessionAgent.as_view()),
    path("agent/contents", agents.SessionAgentContents.as_view()),
    path("elicitations/<elicitation_id>", elicitations.ElicitationDetail.as_view()),
    path("elicitations/<elicitation_id>/resolve", elicitations.Resolve.as_view()),
    path("resources/environments", workspace.Environments.as_view()),
    path("resources/environments/default", workspace.Environment.as_view()),
    path("resources/environments/default/", include(workspace_routes)),
    path("policies", policies.Policies.as_view()),
    path("policies/evaluate", policies.Evaluate.as_view()),
    path("policies/<policy_id>", policies.PolicyDetail.as_view()),
    path("resources/files", files.Files.as_view()),
    path("resources/files:copy", files.FileCopy.as_view()),
    path("resources/files/<file_id>", files.FileDetail.as_view()),
    path("resources/files/<file_id>/content", files.FileContent.as_view()),
]

urlpatterns = [
    path("v1/sessions", sessions.Sessions.as_view()),
    path("v1/sessions/<session_id>", sessions.SessionDetail.as_view()),
    path("v1/sessions/<session_id>/", include(session_routes)),
    path("v1/agents", agents.Agents.as_view()),
    path("v1/agents/<agent_id>", agents.AgentDetail.as_view()),
    path("v1/policies", policies.Policies.as_view()),
    path("v1/policies/<policy_id>", policies.PolicyDetail.as_view()),
    path("v1/policy-registry", policies.Registry.as_view()),
    *coordination.routes(),
    path("v1/runners", runners.Runners.as_view()),
    path("v1/runners/<runner_id>/status", runners.RunnerStatus.as_view()),
    path("v1/me", probes.Me.as_view()),
    path("v1/info", probes.Info.as_view()),
    path("api/version", probes.Version.as_view()),
    path("ready", monitoring.Ready.as_view()),
    path("metrics", monitoring.Metrics.as_view()),
    path("health", probes.Health.as_view()),
]

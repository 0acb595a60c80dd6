"""The pages' routes."""

from django.contrib.auth.views import LogoutView
from django.urls import path

from sessions_app.web import (
    account,
    agents,
    asks,
    environments,
    export,
    home,
    login,
    reference,
    session,
    sharing,
    timeline,
    usage,
    workspace,
)

urlpatterns = [
    path("", home.home),
    path("sessions", home.start),
    path("sessions/<session_id>", session.chat),
    path("sessions/<session_id>/earlier", session.earlier),
    path("sessions/<session_id>/calls/<item_id>", session.call),
    path("sessions/<session_id>/timeline", timeline.timeline),
    path("sessions/<session_id>/workspace", workspace.workspace),
    path("sessions/<session_id>/workspace/download", workspace.download),
    path("sessions/<session_id>/export.<suffix>", export.export),
    path("approve/<session_id>/<elicitation_id>", asks.approve),
    path("markdown", session.draft),
    path("login", login.Login.as_view(), name="login"),
    path("login/<secret>", login.link),
    path("logout", LogoutView.as_view(), name="logout"),
    path("account", account.account, name="account"),
    path("account/password", account.password, name="password"),
    path("account/tokens", account.new_token, name="tokens"),
    path("account/tokens/<int:token_id>/revoke", account.revoke_token, name="revoke-token"),
    path("agents", agents.index, name="agents"),
    path("agents/new", agents.new, name="new-agent"),
    path("agents/<agent_id>", agents.detail, name="agent"),
    path("agents/<agent_id>/download", agents.download, name="download-agent"),
    path("agents/<agent_id>/delete", agents.delete, name="delete-agent"),
    path("environments", environments.index, name="environments"),
    path("environments:create", environments.create, name="new-environment"),
    path("environments:import", environments.import_transcripts, name="import"),
    path("environments/<name>", environments.detail, name="environment"),
    path("environments/<name>/<operation>", environments.act),
    path("sessions/<session_id>/share", sharing.dialog, name="share"),
    path("docs", reference.reference),
    path("usage", usage.usage, name="usage"),
]

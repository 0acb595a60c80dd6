"""The pages' routes."""

from django.contrib.auth.views import LogoutView
from django.urls import path

from sessions_app.web import account, agents, environments, home, login, sharing, usage

urlpatterns = [
    path("", home.home),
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
    path("environments/<name>", environments.detail, name="environment"),
    path("environments/<name>/<operation>", environments.act),
    path("sessions/<session_id>/share", sharing.dialog, name="share"),
    path("usage", usage.usage, name="usage"),
]

"""Sessions, and what they hold."""

from django.contrib import admin

from files.models import File
from sessions_app.admin.base import ReadOnly, links
from sessions_app.models import Agent, Item, Runner, Session, Turn

admin.site.site_header = admin.site.site_title = "Omnigent"


@admin.register(Agent)
class AgentAdmin(ReadOnly):
    list_display = ("name", "owner", "version", "created_at", "related")
    list_select_related = ("owner",)
    search_fields = ("=id", "name", "owner__username")

    def related(self, agent: Agent) -> str:
        return links(agent.id, ("sessions", Session, "agent"))


@admin.register(Session)
class SessionAdmin(ReadOnly):
    list_display = ("__str__", "agent", "owner", "status", "parent", "updated_at", "related")
    list_select_related = ("agent", "owner", "parent")
    list_filter = ("status", "archived")
    search_fields = ("=id", "title", "agent__name", "owner__username")

    def related(self, session: Session) -> str:
        lists = (
            ("children", Session, "parent"),
            ("items", Item, "session"),
            ("turns", Turn, "session"),
            ("files", File, "session"),
        )
        return links(session.id, *lists)


@admin.register(Item)
class ItemAdmin(ReadOnly):
    list_display = ("id", "type", "session", "created_at")
    list_select_related = ("session",)
    search_fields = ("=id", "=session__id", "=response_id", "data")
    exclude = ("private",)


@admin.register(File)
class FileAdmin(ReadOnly):
    list_display = ("name", "content_type", "size", "session", "created_at")
    list_select_related = ("session",)
    search_fields = ("=id", "=session__id", "name")


@admin.register(Turn)
class TurnAdmin(ReadOnly):
    list_display = ("id", "session", "state", "runner_id", "lapses", "created_at", "finished_at")
    list_select_related = ("session",)
    list_filter = ("state",)
    search_fields = ("=id", "=session__id", "=runner_id")


@admin.register(Runner)
class RunnerAdmin(ReadOnly):
    list_display = ("id", "hostname", "load", "online_until", "related")
    search_fields = ("id", "hostname")

    def related(self, runner: Runner) -> str:
        return links(runner.id, ("sessions", Session, "runner_id"), ("turns", Turn, "runner_id"))

"""Sessions, and what they hold."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.template.loader import render_to_string

from files.models import File
from sessions_app import wire
from sessions_app.admin.base import ReadOnlyAdmin, related_links, run_on_rows
from sessions_app.lifecycle import stopping
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Agent, Dispatch, Item, PendingInput, Session, Share, Turn, Usage


@admin.register(Agent)
class AgentAdmin(ReadOnlyAdmin):
    list_display = ("name", "owner", "version", "created_at", "related")
    list_select_related = ("owner",)
    list_filter = (("owner", admin.EmptyFieldListFilter),)
    search_fields = ("=id", "name", "owner__username")

    def related(self, agent: Agent) -> str:
        return related_links(agent.id, ("sessions", Session, "agent"))


@admin.register(Session)
class SessionAdmin(ReadOnlyAdmin):
    list_display = ("__str__", "agent_name", "owner", "status", "outcome", "parent", "updated_at")
    list_select_related = ("agent", "owner", "parent")
    list_filter = ("status", "outcome", "archived", ("parent", admin.EmptyFieldListFilter))
    search_fields = ("=id", "title", "agent__name", "owner__username")
    readonly_fields = ("whole_tree", "related")
    actions = ("stop",)

    def get_fields(self, request: HttpRequest, obj: Session | None = None) -> list[Any]:
        fields = (field.name for field in Session._meta.concrete_fields)
        return [*self.readonly_fields, *fields]

    def related(self, session: Session) -> str:
        lists = (
            ("children", Session, "parent"),
            ("items", Item, "session"),
            ("turns", Turn, "session"),
            ("pending input", PendingInput, "session"),
            ("dispatches", Dispatch, "parent"),
            ("files", File, "session"),
            ("usage", Usage, "session"),
            ("shares", Share, "root"),
        )
        return related_links(session.id, *lists)

    @admin.display(description="Tree")
    def whole_tree(self, session: Session) -> str:
        children = defaultdict(list)
        members = Session.objects.filter(root_id=session.root_id).select_related("agent")
        for member in members.order_by("created_at", "id"):
            children[member.parent_id].append(member)

        def below(parent_id: str | None) -> Iterator[tuple[str, Session, float | None]]:
            for member in children[parent_id]:
                yield "    " * member.depth, member, wire.usage_fields(member)["total_cost_usd"]
                yield from below(member.id)

        return render_to_string("admin/tree.html", {"rows": below(None), "session": session})

    @admin.action(description="Stop, with all descendants")
    def stop(self, request: HttpRequest, sessions: QuerySet[Session]) -> None:
        def stop_one(tree: Tree, session: Session) -> None:
            stopping.stop(tree, tree.adopt(session), "An operator stopped it.")

        run_on_rows(self, request, sessions, "root_id", stop_one, "Stopped")


@admin.register(Item)
class ItemAdmin(ReadOnlyAdmin):
    list_display = ("id", "type", "outcome", "session", "created_at")
    list_select_related = ("session",)
    search_fields = ("=id", "=session__id", "=response_id", "data")
    exclude = ("private",)


@admin.register(File)
class FileAdmin(ReadOnlyAdmin):
    list_display = ("name", "content_type", "size", "session", "created_at")
    list_select_related = ("session",)
    search_fields = ("=id", "=session__id", "name")


@admin.register(Dispatch)
class DispatchAdmin(ReadOnlyAdmin):
    list_display = (
        "__str__",
        "form",
        "state",
        "outcome",
        "attempt",
        "parent",
        "created_at",
        "settled_at",
    )
    list_select_related = ("parent",)
    list_filter = ("state", "outcome", "form")
    search_fields = ("=id", "=parent__id", "agent_name", "title")

    def attempt(self, dispatch: Dispatch) -> str:
        return "Retry" if dispatch.retry_of_id else "First"


@admin.register(PendingInput)
class PendingInputAdmin(ReadOnlyAdmin):
    list_display = (
        "id",
        "kind",
        "session",
        "session__status",
        "sender",
        "item__created_at",
        "text",
    )
    list_select_related = ("session", "item")
    list_filter = ("kind",)
    search_fields = ("=session__id", "=sender")

    def text(self, pending: PendingInput) -> str | None:
        data = pending.item.data if pending.item else {}
        return wire.message_text(data)[:200] if "content" in data else None


@admin.register(Share)
class ShareAdmin(ReadOnlyAdmin):
    list_display = ("root", "user", "level")
    list_select_related = ("root", "user")
    search_fields = ("=root__id", "user__username")
    empty_value_display = "everyone"

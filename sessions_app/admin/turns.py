"""Runners, and the turns that they run."""

from typing import Any

from django.contrib import admin
from django.db.models import F, Q, QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html

from sessions_app.admin.base import ReadOnlyAdmin, related_links, run_on_rows
from sessions_app.lifecycle import retries
from sessions_app.models import Outcome, Runner, Session, Turn


def is_last_failure() -> Q:
    """The turns with which their sessions failed. A spent budget or a denial is not a failure."""
    return Q(outcome=Outcome.FAILED, session__status="failed", round=F("session__round"))


class AttentionFilter(admin.SimpleListFilter):
    title = parameter_name = "need"

    def lookups(self, request: HttpRequest, model_admin: object) -> list[tuple[str, str]]:
        return [("working", "At work"), ("stuck", "Stuck"), ("failed", "Failed, and not resumed")]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Turn]) -> QuerySet[Turn]:
        conditions = {
            "working": Q(due_at__isnull=False),
            "stuck": retries.stuck(),
            "failed": is_last_failure(),
        }
        return queryset.filter(conditions.get(self.value() or "", Q()))


@admin.register(Turn)
class TurnAdmin(ReadOnlyAdmin):
    list_display = (
        "created_at",
        "in_session",
        "owner",
        "state",
        "outcome",
        "failure",
        "runner_id",
        "lapses",
    )
    list_select_related = ("session__owner",)
    list_filter = (AttentionFilter, "state", "outcome")
    search_fields = (
        *("=id", "=session__id", "=runner_id"),
        *("session__owner__username", "session__title", "session__root__title"),
    )
    readonly_fields = ("in_session", "owner", "error_message")
    change_form_template = "admin/turn.html"
    actions = ("retry", "cancel")

    def get_fields(self, request: HttpRequest, obj: Turn | None = None) -> list[Any]:
        stored = (field.name for field in Turn._meta.concrete_fields if field.name != "session")
        return [*self.readonly_fields, *stored]

    def owner(self, turn: Turn) -> str:
        return turn.session.owner.username

    def error_message(self, turn: Turn) -> str | None:
        return turn.error and turn.error["message"]

    @admin.display(description="Session")
    def in_session(self, turn: Turn) -> str:
        url = reverse("admin:sessions_app_session_change", args=[turn.session_id])
        return format_html('<a href="{}">{}</a>', url, turn.session)

    @admin.display(description="Error")
    def failure(self, turn: Turn) -> str | None:
        error = turn.error
        return f"{error['code']}: {error['message'][:200]}" if error else None

    @admin.action(description="Retry")
    def retry(self, request: HttpRequest, turns: QuerySet[Turn]) -> None:
        run_on_rows(self, request, turns, "session__root_id", retries.retry, "Retried")

    @admin.action(description="Cancel")
    def cancel(self, request: HttpRequest, turns: QuerySet[Turn]) -> None:
        run_on_rows(self, request, turns, "session__root_id", retries.cancel, "Cancelled")


@admin.register(Runner)
class RunnerAdmin(ReadOnlyAdmin):
    list_display = ("id", "hostname", "online", "load", "started_at", "related")
    search_fields = ("id", "hostname")
    ordering = ("-online_until",)

    @admin.display(boolean=True, ordering="online_until")
    def online(self, runner: Runner) -> bool:
        return runner.online_until > timezone.now()

    def related(self, runner: Runner) -> str:
        return related_links(
            runner.id, ("sessions", Session, "runner_id"), ("turns", Turn, "runner_id")
        )

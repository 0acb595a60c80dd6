"""Runners, and the turns that they run."""

from django.contrib import admin
from django.db.models import F, Q, QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html

from sessions_app.admin.base import ReadOnly, act, links
from sessions_app.lifecycle import rescues
from sessions_app.models import Runner, Session, Turn


def _is_last_failure() -> Q:
    return Q(state=Turn.State.FAILED, session__status="failed", round=F("session__round"))


class Need(admin.SimpleListFilter):
    title = parameter_name = "need"

    def lookups(self, request: HttpRequest, model_admin: object) -> list[tuple[str, str]]:
        return [("working", "At work"), ("stuck", "Stuck"), ("failed", "Failed, and not resumed")]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Turn]) -> QuerySet[Turn]:
        conditions = {
            "working": Q(due_at__isnull=False),
            "stuck": rescues.stuck(),
            "failed": _is_last_failure(),
        }
        return queryset.filter(conditions.get(self.value() or "", Q()))


@admin.register(Turn)
class TurnAdmin(ReadOnly):
    list_display = ("created_at", "in_session", "state", "error", "runner_id", "lapses")
    list_select_related = ("session",)
    list_filter = (Need, "state")
    search_fields = ("=id", "=session__id", "=runner_id")
    actions = ("retry", "cancel")

    @admin.display(description="Session")
    def in_session(self, turn: Turn) -> str:
        url = reverse("admin:sessions_app_session_change", args=[turn.session_id])
        return format_html('<a href="{}">{}</a>', url, turn.session)

    def error(self, turn: Turn) -> str | None:
        error = turn.session.error if turn.round == turn.session.round else None
        return f"{error['code']}: {error['message'][:200]}" if error else None

    @admin.action(description="Retry")
    def retry(self, request: HttpRequest, turns: QuerySet[Turn]) -> None:
        act(self, request, turns, "session__root_id", rescues.retry, "Retried")

    @admin.action(description="Cancel")
    def cancel(self, request: HttpRequest, turns: QuerySet[Turn]) -> None:
        act(self, request, turns, "session__root_id", rescues.cancel, "Cancelled")


@admin.register(Runner)
class RunnerAdmin(ReadOnly):
    list_display = ("id", "hostname", "online", "load", "started_at", "related")
    search_fields = ("id", "hostname")
    ordering = ("-online_until",)

    @admin.display(boolean=True, ordering="online_until")
    def online(self, runner: Runner) -> bool:
        return runner.online_until > timezone.now()

    def related(self, runner: Runner) -> str:
        return links(runner.id, ("sessions", Session, "runner_id"), ("turns", Turn, "runner_id"))

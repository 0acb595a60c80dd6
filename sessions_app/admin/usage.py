"""Model calls, with totals for the filtered list."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponse

from sessions_app.admin.base import ReadOnlyAdmin
from sessions_app.models import Usage
from sessions_app.usage import spending
from sessions_app.web.template_tags import money

TOTALS = {"User": "username", "Model": "model", "Agent": "agent_name"}
MAX_LISTED = 10


@admin.register(Usage)
class UsageAdmin(ReadOnlyAdmin):
    change_list_template = "admin/usage.html"
    list_display = (
        "finished_at",
        "model",
        "agent_name",
        "user",
        "purpose",
        "tree",
        "input_tokens",
        "output_tokens",
        "cost",
    )
    list_select_related = ("root", "user")
    list_filter = ("finished_at",)
    search_fields = ("=root__id", "=user__username", "model", "agent_name")

    @admin.display(description="Session")
    def tree(self, call: Usage) -> str | None:
        return str(call.root) if call.root and not call.root.hidden else None

    @admin.display(ordering="cost_usd")
    def cost(self, call: Usage) -> str:
        return money(call.cost_usd)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        response = super().changelist_view(request, extra_context)
        context = getattr(response, "context_data", None) or {}
        if "cl" in context:  # A redirect has no change list.
            context["totals"] = {}
            for label, field in TOTALS.items():
                rows = spending.summed(context["cl"].queryset, field)
                rows.sort(key=lambda row: (-(row["cost_usd"] or 0), -row["total_tokens"]))
                context["totals"][label] = [row | {"name": row[field]} for row in rows[:MAX_LISTED]]
        return response

"""Model calls, with totals for whatever the list is narrowed to."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponse

from sessions_app import spending
from sessions_app.admin.base import ReadOnly
from sessions_app.models import Usage
from sessions_app.templatetags.ui import money

TOTALS = {"User": "root__owner__username", "Model": "model", "Agent": "agent_name"}
LISTED = 10


@admin.register(Usage)
class UsageAdmin(ReadOnly):
    change_list_template = "admin/usage.html"
    list_display = (
        "finished_at",
        "model",
        "agent_name",
        "root",
        "input_tokens",
        "output_tokens",
        "cost",
    )
    list_select_related = ("root",)
    list_filter = ("finished_at",)
    search_fields = ("=root__id", "=root__owner__username", "model", "agent_name")

    @admin.display(ordering="cost_usd")
    def cost(self, call: Usage) -> str:
        return money(call.cost_usd)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        response = super().changelist_view(request, extra_context)
        context = getattr(response, "context_data", None) or {}
        if "cl" in context:  # Else it is a redirect.
            context["totals"] = {}
            for label, field in TOTALS.items():
                rows = spending.summed(context["cl"].queryset, field)
                rows.sort(key=lambda row: (-(row["cost_usd"] or 0), -row["total_tokens"]))
                context["totals"][label] = [row | {"name": row[field]} for row in rows[:LISTED]]
        return response

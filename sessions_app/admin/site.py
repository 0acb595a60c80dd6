"""The admin's login, and its index page with the figures that an operator watches."""

from datetime import timedelta

from django.contrib import admin
from django.contrib.auth.views import redirect_to_login
from django.db.models import Sum
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from omnigent.core.errors import Forbidden
from omnigent.core.text import Json
from sessions_app.admin.base import without_hidden
from sessions_app.admin.turns import is_last_failure
from sessions_app.lifecycle import retries
from sessions_app.models import Outcome, Runner, Session, Turn, Usage
from sessions_app.web.errors import error_page

admin.site.site_header = admin.site.site_title = "Omnigent"
admin.site.index_title = "Console"
admin.site.index_template = "admin/console.html"
admin.site.enable_nav_sidebar = False

# The heading on the index page for the models that each module registers.
GROUPS = {
    "turns": "Work",
    "usage": "Work",
    "sessions": "Sessions",
    "users": "People",
    "policies": "Policies",
    "coordination": "Environments",
}


def overview(request: HttpRequest) -> HttpResponse:
    today = Usage.objects.filter(finished_at__gte=timezone.now() - timedelta(days=1))
    figures = {
        "runners": Runner.live().count(),
        "at_work": Turn.objects.filter(due_at__isnull=False).count(),
        "stuck": Turn.objects.filter(retries.stuck()).count(),
        "failed": without_hidden(Turn.objects.filter(is_last_failure())).count(),
        "over_budget": Session.objects.filter(depth=0, outcome=Outcome.OVER_BUDGET).count(),
        "cost": today.aggregate(cost=Sum("cost_usd", default=0.0))["cost"],
    }
    return admin.site.index(request, {**figures, "groups": _groups(request)})


def _groups(request: HttpRequest) -> dict[str, list[Json]]:
    groups: dict[str, list[Json]] = {heading: [] for heading in GROUPS.values()}
    for app in admin.site.get_app_list(request):
        for entry in app["models"]:
            module = admin.site.get_model_admin(entry["model"]).__module__.rpartition(".")[2]
            groups.setdefault(GROUPS.get(module, "Other"), []).append(entry)
    return groups


def login(request: HttpRequest) -> HttpResponse:
    """Redirect to the product's login page, which limits failed attempts."""
    if request.user.is_authenticated and not admin.site.has_permission(request):
        return error_page(request, Forbidden("The console is for admins."))
    return redirect_to_login(request.GET.get("next", "/admin/"))

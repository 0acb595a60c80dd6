"""Spending: an admin's view of what every user has spent, and the forms for their limits."""

from django import forms
from django.contrib.auth.models import User
from django.core.paginator import Paginator
from django.db.models import Sum
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_safe

from omnigent.core.text import Json, clean
from sessions_app.api.usage import find_user
from sessions_app.models import UsageLimits
from sessions_app.usage import caps, quotas
from sessions_app.usage.quotas import Scope
from sessions_app.web.actions import require_unchanged
from sessions_app.web.base import PageRequest, page, require_admin

USERS_PER_PAGE = 100


def _amount(label: str) -> forms.FloatField:
    return forms.FloatField(label=label, required=False, min_value=0, max_value=quotas.MAX_VALUE)


class LimitsForm(forms.Form):
    max_cost_usd_per_day = _amount("US dollars per day")
    max_cost_usd_per_month = _amount("US dollars per month")
    max_storage_mb = _amount("MB of files")


@page
@require_safe
def everyone(request: PageRequest) -> HttpResponse:
    require_admin(request, "see everyone's spending")
    spent = {name: _cost_by_user(name) for name in (quotas.PER_DAY, quotas.PER_MONTH)}
    defaults = quotas.stored(Scope.DEFAULT)
    rows = UsageLimits.objects.filter(scope=Scope.USER).values("user", *quotas.NAMES)
    own = {row["user"]: row for row in rows}
    users = User.objects.filter(username__icontains=clean(request.GET.get("q", "")).strip())
    people: list[Json] = [
        {
            "name": name,
            "today": spent[quotas.PER_DAY].get(key, 0.0),
            "month": spent[quotas.PER_MONTH].get(key, 0.0),
            "limits": quotas.with_defaults(own.get(key, defaults), defaults),
        }
        for key, name in users.values_list("id", "username")
    ]
    people.sort(key=lambda person: (-person["month"], person["name"]))
    context = {
        "today": sum(spent[quotas.PER_DAY].values()),
        "month": sum(spent[quotas.PER_MONTH].values()),
        "servers_today": quotas.spent(quotas.PER_DAY, None),
        "servers_month": quotas.spent(quotas.PER_MONTH, None),
        "shared": [
            (Scope.DEFAULT, "Each user, by default", defaults),
            (Scope.SERVER, "The whole server", quotas.stored(Scope.SERVER)),
        ],
        "people": Paginator(people, USERS_PER_PAGE).get_page(request.GET.get("page")),
    }
    return render(request, "usage/everyone.html", context)


@page
@require_http_methods(["GET", "HEAD", "POST"])
def edit(request: PageRequest, scope: str, name: str | None = None) -> HttpResponse:
    require_admin(request, "set limits")
    user = find_user(name) if name else None
    stored = quotas.stored(scope, user)
    form = LimitsForm(request.POST if request.method == "POST" else None, initial=dict(stored))
    if form.is_valid():
        with quotas.editing():
            message = "Someone has just changed these limits."
            require_unchanged(request, quotas.stored(scope, user), message=message)
            quotas.store(scope, user, form.cleaned_data)
        caps.resume_paused()
        return redirect("spending")
    defaults = quotas.stored(Scope.DEFAULT) if user else {}
    for key, field in form.fields.items():
        default = defaults.get(key)
        placeholder = "No limit" if default is None else f"{default:.10g}, the default"
        field.widget.attrs["placeholder"] = placeholder
    context = {"form": form, "scope": scope, "name": name, "stored": stored}
    return render(request, "usage/limits.html", context)


def _cost_by_user(limit: str) -> dict[int | None, float]:
    sums = quotas.counted_calls(limit).values_list("user").annotate(Sum("cost_usd"))
    return {user_id: cost or 0.0 for user_id, cost in sums}

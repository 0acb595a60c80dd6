"""The page that lists the hosts which users' agents may reach, and on which an admin edits them."""

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_POST

from sessions_app.providers import allowed_hosts
from sessions_app.web import actions
from sessions_app.web.base import PageRequest, page, require_admin


@page
def index(request: PageRequest) -> HttpResponse:
    if request.method != "POST":
        return render(request, "providers/allowed_hosts.html", {"hosts": allowed_hosts.rows()})
    require_admin(request, "change the allowed hosts")
    added = allowed_hosts.add(request.POST.get("hosts", "").replace(",", " ").split())
    return actions.done(f"{added[0]} is allowed." if len(added) == 1 else "The hosts are allowed.")


@page
@require_POST
def remove(request: PageRequest) -> HttpResponse:
    require_admin(request, "change the allowed hosts")
    allowed_hosts.remove(host := request.POST.get("host", ""))
    return actions.done(f"{host} is removed.", reverse("allowed-hosts"), hosts=host)

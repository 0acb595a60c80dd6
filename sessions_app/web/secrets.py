"""The page on which a user stores and deletes secrets."""

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST

from sessions_app.providers import secrets
from sessions_app.web import actions
from sessions_app.web.base import PageRequest, page


@page
def index(request: PageRequest) -> HttpResponse:
    stored = secrets.of(request.user)
    if request.method != "POST":
        return render(request, "providers/secrets.html", {"secrets": stored.defer("ciphertext")})
    name = request.POST.get("name", "").strip()
    if stored.filter(name=name).exists():
        actions.confirm(request, f"Replace {name}? Its present value is lost.", "Replace")
    value = request.POST.get("value", "").replace("\r\n", "\n")
    hosts = request.POST.get("hosts", "").replace(",", " ").split()
    secrets.put(request.user, name, value, hosts or None)
    return actions.done(f"{name} is saved.")


@page
@require_POST
def delete(request: PageRequest, name: str) -> HttpResponse:
    secrets.delete(request.user, name)
    return actions.done(f"{name} is deleted.")

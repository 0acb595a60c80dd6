"""The dialog in which a session is shared."""

from django import forms
from django.contrib.auth.models import User
from django.http import HttpResponse
from django.shortcuts import render

from omnigent.core.errors import Invalid
from sessions_app import access, accounts
from sessions_app.access import Level
from sessions_app.lifecycle import shares
from sessions_app.lifecycle.tree import locked
from sessions_app.models import Session
from sessions_app.web.base import PageRequest, page

CHOICES = {1: "Can read", 2: "Can edit", 3: "Can manage"}


class Change(forms.Form):
    name = forms.CharField(max_length=150)
    level = forms.IntegerField(min_value=Level.NONE, max_value=Level.MANAGE, required=False)


@page
def dialog(request: PageRequest, session_id: str) -> HttpResponse:
    session = access.session_for(request.user, session_id, Level.MANAGE).root
    if request.method == "POST":
        _change(request, session)
    levels = shares.levels(session)
    public = levels.pop(accounts.EVERYONE, None)
    never_seen = User.objects.filter(
        username__in=levels, last_login=None, tokens=None, sessions=None
    ).values_list("username", flat=True)
    context = {
        "session": session,
        "levels": levels,
        "public": public,
        "never_seen": set(never_seen),
        "choices": CHOICES,
        "address": request.build_absolute_uri(f"/sessions/{session.id}"),
    }
    return render(request, "accounts/share.html", context)


def _change(request: PageRequest, session: Session) -> None:
    form = Change(request.POST)
    if not form.is_valid():
        raise Invalid("Give a user's name of at most 150 characters, and a level.")
    name, level = form.cleaned_data["name"], form.cleaned_data["level"]
    with locked(session.id) as tree:
        if level:
            shares.grant(tree, session, request.user, name, Level(level))
        else:
            shares.revoke(tree, session, request.user, name)

"""The dialog in which a session is shared."""

from django import forms
from django.contrib.auth.models import User
from django.http import HttpResponse
from django.shortcuts import render

from omnigent.core.errors import Invalid
from sessions_app.accounts import access, shares, users
from sessions_app.accounts.access import Level
from sessions_app.api.links import base_url
from sessions_app.lifecycle.transactions import locked
from sessions_app.models import Session
from sessions_app.web import actions
from sessions_app.web.base import PageRequest, page

CHOICES = {1: "Can read", 2: "Can edit", 3: "Can manage"}


class Change(forms.Form):
    name = forms.CharField(max_length=150)
    level = forms.IntegerField(min_value=Level.NONE, max_value=Level.MANAGE, required=False)


@page
def dialog(request: PageRequest, session_id: str) -> HttpResponse:
    session = access.session_for(request.user, session_id, Level.MANAGE).root
    if request.method == "POST":
        return _change(request, session)
    levels = shares.levels(session)
    public = levels.pop(users.EVERYONE, None)
    never_seen = User.objects.filter(
        username__in=levels, last_login=None, tokens=None, sessions=None
    ).values_list("username", flat=True)
    context = {
        "session": session,
        "levels": levels,
        "public": public,
        "never_seen": set(never_seen),
        "choices": CHOICES,
        "address": f"{base_url(request)}/sessions/{session.id}",
    }
    return render(request, "accounts/share.html", context)


def _change(request: PageRequest, session: Session) -> HttpResponse:
    form = Change(request.POST)
    if not form.is_valid():
        raise Invalid("Give a user's name of at most 150 characters, and a level.")
    name, level = form.cleaned_data["name"], form.cleaned_data["level"]
    if level and name != users.EVERYONE:
        name = confirmed_name(request, name)
    with locked(session.id) as tree:
        before = shares.levels(session).get(name, Level.NONE).value
        who = "Any user with the link" if name == users.EVERYONE else name
        now = CHOICES.get(before, "Owns it" if before else "Has no access").lower()
        message = f"{who} already {now}, so nothing was changed."
        actions.require_unchanged(request, before, message=message)
        if level:
            shares.grant(tree, session, request.user, name, Level(level))
        else:
            shares.revoke(tree, session, request.user, name)
    if before and not level and name != users.EVERYONE:
        return actions.done(f"Removed {name}.", request.path, name=name, level=before)
    return actions.done()


def confirmed_name(request: PageRequest, typed: str) -> str:
    """The user to give access to. Asks first if no account has exactly the typed name."""
    alike = list(User.objects.filter(username__iexact=typed).values_list("username", flat=True))
    if typed in alike:
        return typed
    if len(alike) == 1:
        actions.confirm(request, f"Nobody is named {typed}. Did you mean {alike[0]}?", "Add")
        return alike[0] if actions.from_script(request) else typed
    question = f"Nobody named {typed} has an account. Whoever logs in with that name gets access."
    actions.confirm(request, question, "Add anyway")
    return typed

"""Approvals and questions as a page shows them, and the page that a request's link leads to."""

from dataclasses import dataclass

from django.http import HttpResponse
from django.shortcuts import render

from omnigent.core.errors import NotFound
from sessions_app import access
from sessions_app.models import Elicitation
from sessions_app.web import calls
from sessions_app.web.base import PageRequest, page

MAX_SHOWN = 20


@dataclass(frozen=True)
class Ask:
    request: Elicitation
    can_answer: bool

    @property
    def tool(self) -> str:
        return self.request.call.name if self.request.call else ""

    @property
    def details(self) -> list[calls.Field]:
        """Exactly what would be run or let through."""
        fallback = self.request.call.arguments if self.request.call else "{}"
        return calls.fields(self.request.params.get("content_preview", fallback))


@page
def approve(request: PageRequest, session_id: str, elicitation_id: str) -> HttpResponse:
    session = access.session_for(request.user, session_id)
    asked = Elicitation.objects.filter(id=elicitation_id).first()
    if asked is None or session.id not in asked.audience:
        raise NotFound("This session has no such approval or question.")
    ask = Ask(asked, access.level_of(request.user, session) >= access.Level.EDIT)
    return render(request, "sessions/approve.html", {"ask": ask})

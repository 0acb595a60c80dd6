"""What waits for a person (approvals, questions, spent budgets), and a request's own page."""

import math
from dataclasses import dataclass

from django.http import HttpResponse
from django.shortcuts import render

from omnigent.core.errors import NotFound
from sessions_app import access, wire
from sessions_app.lifecycle.budgets import MEASURES
from sessions_app.models import Elicitation, Session
from sessions_app.web import calls
from sessions_app.web.base import PageRequest, page

MAX_SHOWN = 20


@dataclass(frozen=True)
class Ask:
    request: Elicitation
    can_answer: bool

    @property
    def is_question(self) -> bool:
        return self.request.kind != Elicitation.Kind.APPROVAL

    @property
    def tool(self) -> str:
        return self.request.call.name if self.request.call else ""

    @property
    def details(self) -> list[calls.Field]:
        """Exactly what would be run or let through."""
        fallback = self.request.call.arguments if self.request.call else "{}"
        return calls.fields(self.request.params.get("content_preview", fallback))


@dataclass(frozen=True)
class Budget:
    root: Session
    can_raise: bool

    @property
    def spent(self) -> dict[str, dict[str, float]]:
        """Each limit that is reached, with twice what was used as the suggestion."""
        caps, totals = self.root.caps(), wire.usage_totals(self.root.usage)
        return {
            key: {"limit": caps[key], "used": used, "more": max(math.ceil(used * 200) / 100, 1e-2)}
            for key, measure in MEASURES.items()
            if key in caps and (used := totals[measure]) >= caps[key]
        }


@page
def approve(request: PageRequest, session_id: str, elicitation_id: str) -> HttpResponse:
    session = access.session_for(request.user, session_id)
    asked = Elicitation.objects.filter(id=elicitation_id).first()
    if asked is None or session.id not in asked.audience:
        raise NotFound("This session has no such approval or question.")
    ask = Ask(asked, access.level_of(request.user, session) >= access.Level.EDIT)
    return render(request, "sessions/approve.html", {"ask": ask})

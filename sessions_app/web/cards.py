"""The cards that ask a person to act: approvals, questions and spent budgets."""

import math
from dataclasses import dataclass

from django.http import HttpResponse
from django.shortcuts import render

from omnigent.core.errors import Conflict, Invalid, NotFound
from omnigent.core.text import Json
from sessions_app import wire
from sessions_app.accounts import access
from sessions_app.lifecycle import elicitations, resolutions
from sessions_app.lifecycle.budgets import MEASURES
from sessions_app.lifecycle.transactions import locked
from sessions_app.models import Elicitation, Session
from sessions_app.web import actions, calls
from sessions_app.web.base import PageRequest, page

MAX_SHOWN = 20


@dataclass(frozen=True)
class ElicitationCard:
    elicitation: Elicitation
    can_answer: bool

    @property
    def is_question(self) -> bool:
        return self.elicitation.kind != Elicitation.Kind.APPROVAL

    @property
    def ending(self) -> str:
        """How it was closed, such as "Approved by dana"."""
        state, by = self.elicitation.state, self.elicitation.answered_by
        if state == Elicitation.State.ACCEPT:
            verb = "Answered" if self.is_question else "Approved"
        elif by:
            verb = "Declined" if self.is_question else "Denied"
        else:
            return "Withdrawn" if state == Elicitation.State.CANCEL else "Expired"
        return f"{verb} by {by}" if by else verb

    @property
    def tool(self) -> str:
        return self.elicitation.call.name if self.elicitation.call else ""

    @property
    def details(self) -> list[calls.Field]:
        """The exact arguments or content that an approval would allow."""
        fallback = self.elicitation.call.arguments if self.elicitation.call else "{}"
        return calls.fields(self.elicitation.params.get("content_preview", fallback))


@dataclass(frozen=True)
class BudgetCard:
    root: Session
    paused_id: str  # Any paused session. A `retry` event sent to it resumes the whole tree.
    can_raise: bool
    can_resume: bool

    @property
    def limits(self) -> Json:
        return self.root.caps()

    @property
    def admins_cap(self) -> str | None:
        """The explanation, if the tree paused at a cap that only an admin can raise."""
        errors = Session.objects.filter(id=self.paused_id).values_list("error", flat=True)
        error = errors.first() or {}
        return error["message"] if "cap" in error else None

    @property
    def reached_limits(self) -> dict[str, dict[str, float]]:
        """Each limit that was reached, with twice the amount used as a suggested new limit.

        Empty if a new version of the agent has raised the limit since the pause.
        """
        caps, totals = self.root.caps(), wire.usage_totals(self.root.usage)
        return {
            key: {
                "limit": caps[key],
                "used": used,
                "suggested": max(math.ceil(used * 200) / 100, 1e-2),
            }
            for key, measure in MEASURES.items()
            if key in caps and (used := totals[measure]) >= caps[key]
        }


@page
def approve(request: PageRequest, session_id: str, elicitation_id: str) -> HttpResponse:
    """The page of one approval or question. Its card posts here from every page."""
    session = access.session_for(request.user, session_id)
    card = _card(request, session, elicitation_id)
    if request.method != "POST":
        return render(request, "sessions/approve.html", {"card": card})
    access.require(request.user, session, access.Level.EDIT)
    action, answer = request.POST.get("action"), request.POST.get("answer", "").strip()
    if action not in ("accept", "decline", "cancel"):
        raise Invalid("action must be accept, decline or cancel.")
    content = {"answer": answer} if card.is_question and action == "accept" else None
    if content and not answer:
        raise Invalid("Write an answer, or decline the question.")
    with locked(session.root_id) as tree:
        was_open = elicitations.pending().filter(id=elicitation_id).exists()
        resolutions.resolve(tree, session, elicitation_id, action, content, request.user.username)
        card.elicitation.refresh_from_db()
    if not was_open or card.elicitation.state != action:
        ending = card.ending[0].lower() + card.ending[1:]
        raise Conflict(f"Already {ending}. Your answer changed nothing.", code="stale")
    return actions.done()


def _card(request: PageRequest, session: Session, elicitation_id: str) -> ElicitationCard:
    elicitation = Elicitation.objects.filter(id=elicitation_id).first()
    if elicitation is None or session.id not in elicitation.audience:
        raise NotFound("This session has no such approval or question.")
    level = access.level_of(request.user, session)
    return ElicitationCard(elicitation, access.can_edit(session, level))

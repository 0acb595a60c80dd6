"""Detects a delegation that the model has already made word for word."""

from contextlib import suppress
from datetime import datetime

from django.db.models import Q, QuerySet

from omnigent.core.errors import Invalid
from omnigent.core.prepared import prepared
from omnigent.core.text import Json
from runners.harnesses.base import parse_arguments
from runners.tools.base import Invocation
from sessions_app.lifecycle import inputs
from sessions_app.models import Call, Dispatch, Item

NOTE = "[System: you have made this same call before. Do not repeat it without a reason.]"
PENDING = "you already sent this to {agent}, so it was not sent again. Its answer will follow."
ANSWERED = (
    "you already sent this to {agent}, so it was not sent again. Use its answer, which is above. "
    "To have the work done again, say what has changed."
)


def check(inv: Invocation, objective: str) -> str:
    """Returns a note for the model if this call is a repeat, or else "".

    With the minimal toolset a repeat raises `Invalid`, unless it is the first retry of a failure.
    """
    earlier = _earlier_dispatches(inv, objective)
    if not earlier:
        return ""
    latest = earlier[-1]
    failed = latest.state in (Dispatch.State.FAILED, Dispatch.State.CANCELLED)
    if not inv.ctx.spec.is_minimal or (failed and len(earlier) == 1):
        return NOTE
    if latest.state in Dispatch.OPEN or _is_result_pending(inv, latest):
        inv.ctx.repeated_sends.add(inv.call.id)
        raise Invalid(PENDING.format(agent=latest.agent_name))
    raise Invalid(ANSWERED.format(agent=latest.agent_name))


def _is_result_pending(inv: Invocation, dispatch: Dispatch) -> bool:
    pending = inputs.waiting(inv.session)
    return any(each.reply_to_id == dispatch.id and inputs.needs_answer(each) for each in pending)


@prepared
def _with_same_text(parent_id: str, text: str, tool: str, before: datetime) -> QuerySet[Dispatch]:
    found = Dispatch.objects.filter(
        parent_id=parent_id, objective=text, call__name=tool, call__finished_at__lte=before
    )
    return found.select_related("call__turn").order_by("-id")[:20]


def _earlier_dispatches(inv: Invocation, objective: str) -> list[Dispatch]:
    """Returns those of the same call since the session was last asked for something.

    Identical calls in one answer are not repeats, because the model had seen no output of either.
    """
    turn, call = inv.ctx.turn, inv.call
    if turn.round == 1 and turn.answers <= 1:
        return []
    found = _with_same_text(inv.session.id, objective, call.name, call.created_at)
    if not found:
        return []
    requests = inv.session.items.filter(type="message", data__role="user", round__lte=turn.round)
    requests = requests.exclude(Q(data__has_key="notice") | Q(cause=Item.Cause.REMINDER))
    request = requests.order_by("round", "seq").values_list("round", "created_at").last()
    since_round, since = request or (0, inv.session.created_at)
    content = _content(inv, call)
    return [
        each
        for each in reversed(found)
        if each.call
        and each.call.turn.round >= since_round
        and each.call.created_at >= since
        and _content(inv, each.call) == content
    ]


def _content(inv: Invocation, call: Call) -> Json:
    """Returns what the call asks for, without its title and however it was spelled."""
    with suppress(ValueError):
        arguments = inv.tools[call.name].normalize(parse_arguments(call.arguments))
        args = arguments.pop("args", {})
        flat = arguments | (args if isinstance(args, dict) else {"input": args})
        return {key: value for key, value in flat.items() if value and key != "title"}
    return {}

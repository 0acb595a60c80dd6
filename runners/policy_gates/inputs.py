"""Checks what a model is about to read: children's results, messages, and the whole request."""

from collections.abc import Sequence
from itertools import takewhile

from runners.harnesses.base import Message, Request
from runners.policy_gates import gate
from runners.turn_context import TurnContext
from sessions_app import content
from sessions_app.lifecycle import calls, dispatches, inputs, questions, task_results
from sessions_app.lifecycle.tree import write
from sessions_app.models import Dispatch, Item, PendingInput
from sessions_app.policies.messages import request_data

PREVIEW_LENGTH = 100_000


def screen_results(ctx: TurnContext, pending: Sequence[PendingInput]) -> None:
    """Check children's results and questions, and add them to the transcript."""
    for each in pending:
        if not each.awaits_policies:
            continue
        task = Dispatch.objects.select_related("call").get(id=str(each.reply_to_id))
        asking = questions.open_questions().filter(id=each.question_id or "").first()
        if each.question_id and asking is None:  # It is no longer open.
            with ctx.lease.tx():
                each.delete()
            continue
        text = asking.question if asking else task.result
        about = gate.describe_call(calls.origin_of(task))
        decision = gate.decide(ctx, "tool_result", each.subject, {"result": text}, about=about)
        text = gate.screened_result(decision, str(text))
        with ctx.lease.tx() as tree:
            data = (
                task_results.question(task, text)
                if asking
                else dispatches.release(tree, task, text)
            )
            inputs.show(tree, ctx.turn, each, data)


def screen_messages(ctx: TurnContext) -> None:
    """Check the messages that were not posted over the API, such as a parent's.

    They are stored already, so a decision changes only what the model reads. Raises `Denied` if
    that leaves the turn nothing to answer, or if it denies the input of a run.
    """
    if ctx.turn.answers or not gate.applies(ctx, "request"):
        return
    if ctx.run:
        _screen_context(ctx, ctx.run)
    reasons = []
    for item in _unanswered(ctx):
        reason = None if _is_from_server(item) else _screen_message(ctx, item)
        if item.round >= ctx.turn.first_round or item.response_id == "seed":
            if reason and ctx.run:  # An answer to other input must not pass for its result.
                raise gate.Denied(reason)
            reasons.append(reason)
    has_results = any(each.kind == inputs.Kind.CARRIED_OVER for each in inputs.waiting(ctx.session))
    if reasons and all(reasons) and not has_results:
        raise gate.Denied(reasons[-1])


def _screen_context(ctx: TurnContext, run: Dispatch) -> None:
    """Check a run's instructions and earlier messages.

    A chat client sends its conversation again each time, without what a policy changed in it.
    """
    if run.instructions:
        data = request_data(ctx.session, content.user_message(run.instructions))
        decision = gate.decide(ctx, "request", f"{run.id}/instructions", data)
        if decision.result == "DENY":
            raise gate.Denied(decision.reason)
        if decision.data:
            with ctx.lease.tx():
                write(run, instructions=decision.data["user_content"])
    earlier = ctx.session.items.filter(response_id=run.history_id, data__role="user")
    for item in earlier.order_by("seq"):
        _screen_message(ctx, item)


def screen_request(ctx: TurnContext, request: Request, purpose: str = "") -> None:
    if not gate.applies(ctx, "llm_request"):
        return
    user_texts = [e.text for e in request.history if isinstance(e, Message) and e.role == "user"]
    data = {
        "model": request.executor.model,
        "messages_count": len(request.history),
        "tools_count": len(request.tools),
        "system_prompt_preview": request.instructions[:PREVIEW_LENGTH],
        "last_user_message": user_texts[-1][:PREVIEW_LENGTH] if user_texts else "",
    }
    subject = f"{ctx.turn.id}/{ctx.turn.answers + 1}{purpose}"
    decision = gate.decide(ctx, "llm_request", subject, data)
    if decision.result == "DENY":
        raise gate.Denied(decision.reason)


def _unanswered(ctx: TurnContext) -> list[Item]:
    """This turn's user messages, and earlier ones that no answer has followed."""
    turn = ctx.turn
    messages = ctx.session.items.filter(type="message", round__lte=turn.round)
    latest = takewhile(
        lambda item: item.round >= turn.first_round or item.private or item.data["role"] == "user",
        messages.order_by("-round", "-seq").iterator(10),
    )
    return [
        item
        for item in latest
        if item.data["role"] == "user" and item.cause != Item.Cause.INTERRUPT
    ][::-1]


def _is_from_server(item: Item) -> bool:
    """Uses fields that no client can set, unlike `is_meta` and `interrupted`."""
    return item.cause is not None or "notice" in item.data


def _screen_message(ctx: TurnContext, item: Item) -> str | None:
    """Returns the reason if the message is denied."""
    decision = gate.decide(ctx, "request", item.id, request_data(ctx.session, item.data))
    if decision.result == "DENY":
        seen = content.user_message(content.denial(decision.reason))
    elif decision.data:
        seen = content.with_text(item.data, decision.data["user_content"])
    else:
        return None
    with ctx.lease.tx():
        write(item, private={"content": seen["content"]})
    return decision.reason if decision.result == "DENY" else None

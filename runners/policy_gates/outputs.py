"""Checks a model's answer, which is neither stored nor streamed until the policies have seen it."""

from runners.deltas import DeltaPublisher
from runners.policy_gates import gate
from runners.policy_gates.inputs import PREVIEW_LENGTH
from runners.turn_context import TurnContext
from sessions_app import content, wire
from sessions_app.lifecycle import answers, endings
from sessions_app.lifecycle.answers import Draft
from sessions_app.models import Outcome


def needs_screening(ctx: TurnContext) -> bool:
    return ctx.policies.handles("llm_response", "response")


def end_with_denial(ctx: TurnContext, denied: gate.Denied) -> None:
    """End the turn with a denial in place of the model's answer."""
    text = content.denial(str(denied))
    DeltaPublisher(ctx).finish(text)
    with ctx.lease.tx() as tree:
        answers.release(tree, ctx.turn, [_message(ctx, text, Outcome.DENIED)])
        endings.deny(tree, ctx.turn, str(denied))


def screen_answer(ctx: TurnContext) -> tuple[list[Draft], str]:
    """Returns the held answer and its text, as the policies allow it, or raises `Denied`."""
    held, subject = ctx.turn.held_answer, f"{ctx.turn.id}/{ctx.turn.answers}"
    drafts = [Draft(**draft) for draft in held["drafts"]]
    text = "".join(wire.message_text(draft.data) for draft in drafts if draft.type == "message")
    calls = [draft for draft in drafts if draft.type == "function_call"]
    data = {
        "model": held["model"],
        "text_preview": text[:PREVIEW_LENGTH],
        "tool_calls_count": len(calls),
        "usage": held["usage"],
    }
    decision = gate.decide(ctx, "llm_response", subject, data)
    if decision.result == "DENY":
        raise gate.Denied(decision.reason)
    if not text:
        return drafts, text

    decision = gate.decide(ctx, "response", subject, text)
    if decision.result == "DENY" and not calls:
        raise gate.Denied(decision.reason)
    passed = content.denial(decision.reason) if decision.result == "DENY" else decision.data
    if passed in (None, text):
        return drafts, text
    # Reasoning may repeat the text, so it stays only where the provider needs it for the calls.
    reasoning = [
        draft for draft in drafts if calls and draft.type not in ("message", "function_call")
    ]
    outcome = Outcome.DENIED if decision.result == "DENY" else None
    return [*reasoning, _message(ctx, passed, outcome), *calls], passed


def _message(ctx: TurnContext, text: str, outcome: Outcome | None) -> Draft:
    data = content.assistant_message(text, ctx.session.agent_name)
    return Draft("message", data, outcome=outcome)

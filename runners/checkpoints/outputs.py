"""A model's answer, which is held back, and not streamed, while a policy has yet to see it."""

from runners.checkpoints import gate
from runners.checkpoints.inputs import PREVIEW_LENGTH
from runners.deltas import Deltas
from runners.work import Work
from sessions_app import content, wire
from sessions_app.lifecycle import answers, endings, rulings
from sessions_app.lifecycle.answers import Draft


def are_watched(work: Work) -> bool:
    return work.screen.sees("llm_response", "response")


def answer_with(work: Work, denied: gate.Denied) -> None:
    """End the turn with a denial in place of the model's answer."""
    text = rulings.denial(str(denied))
    Deltas(work).finish(text)
    with work.lease.tx() as tree:
        answers.release(tree, work.turn, [_message(work, text)])
        if work.spec.delegation.output_schema:  # The parent was promised JSON or a failure.
            endings.fail(tree, work.turn, "execution", "policy_denied", text)
        else:
            endings.complete(tree, work.turn, text)


def screen_answer(work: Work) -> tuple[list[Draft], str]:
    """What is left of the turn's held answer, and its text. Raises `Denied` if nothing is."""
    held, subject = work.turn.held_answer, f"{work.turn.id}/{work.turn.answers}"
    drafts = [Draft(**draft) for draft in held["drafts"]]
    text = "".join(wire.message_text(draft.data) for draft in drafts if draft.type == "message")
    calls = [draft for draft in drafts if draft.type == "function_call"]
    data = {
        "model": held["model"],
        "text_preview": text[:PREVIEW_LENGTH],
        "tool_calls_count": len(calls),
        "usage": held["usage"],
    }
    decision = gate.decide(work, "llm_response", subject, data)
    if decision.result == "DENY":
        raise gate.Denied(decision.reason)
    if not text:
        return drafts, text

    decision = gate.decide(work, "response", subject, text)
    passed = rulings.denial(decision.reason) if decision.result == "DENY" else decision.data
    if passed in (None, text):
        return drafts, text
    # Reasoning may repeat the text, so it stays only where the provider needs it for the calls.
    reasoning = [
        draft for draft in drafts if calls and draft.type not in ("message", "function_call")
    ]
    return [*reasoning, _message(work, passed), *calls], passed


def _message(work: Work, text: str) -> Draft:
    return Draft("message", content.assistant_message(text, work.session.agent_name))

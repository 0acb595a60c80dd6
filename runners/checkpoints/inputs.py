"""What a model is about to read: children's results, messages, and the request as a whole."""

from itertools import takewhile
from operator import itemgetter

from runners.checkpoints import gate
from runners.harnesses.base import Message, Request
from runners.work import Work
from sessions_app import content
from sessions_app.lifecycle import dispatches, questions, rulings
from sessions_app.lifecycle.tree import write
from sessions_app.models import Dispatch, Item
from sessions_app.policies.messages import request_data

PREVIEW_LENGTH = 100_000


def screen_results(work: Work) -> None:
    """Announce the children's results and questions that `rulings.defer` has kept back."""
    for key, round_ in sorted(work.session.unscreened.items(), key=itemgetter(1)):
        dispatch, question = _deferred(key)
        if dispatch:
            text = question or dispatch.result
            about = gate.described(dispatch.call)
            decision = gate.decide(work, "tool_result", key, {"result": text}, about=about)
            text = gate.passed_result(decision, text)
        with work.lease.tx() as tree:
            rest = dict(work.session.unscreened)
            del rest[key]
            tree.change(work.session, unscreened=rest)
            if dispatch:
                announce = questions.put if question else dispatches.release
                announce(tree, dispatch, text, work.turn if round_ <= work.turn.round else None)


def screen_messages(work: Work) -> None:
    """Judge the messages that were not posted over the API, such as a parent's.

    They are stored already, so a verdict changes only what the model reads. Raises `Denied` if
    that leaves the turn nothing to answer.
    """
    if work.turn.answers or not gate.applies(work, "request"):
        return
    reasons = []
    for item in _unanswered(work):
        reason = None if _is_the_servers(item) else _screen_message(work, item)
        if item.round == work.turn.round or item.response_id == "seed":
            reasons.append(reason)
    has_results = any(round_ <= work.turn.round for round_ in work.session.unscreened.values())
    if reasons and all(reasons) and not has_results:
        raise gate.Denied(reasons[-1])


def screen_request(work: Work, request: Request, purpose: str = "") -> None:
    if not gate.applies(work, "llm_request"):
        return
    said = [e.text for e in request.history if isinstance(e, Message) and e.role == "user"]
    data = {
        "model": request.executor.model,
        "messages_count": len(request.history),
        "tools_count": len(request.tools),
        "system_prompt_preview": request.instructions[:PREVIEW_LENGTH],
        "last_user_message": said[-1][:PREVIEW_LENGTH] if said else "",
    }
    subject = f"{work.turn.id}/{work.turn.answers + 1}{purpose}"
    decision = gate.decide(work, "llm_request", subject, data)
    if decision.result == "DENY":
        raise gate.Denied(decision.reason)


def _deferred(key: str) -> tuple[Dispatch | None, str | None]:
    """The dispatch and, for a question, its text. No dispatch: the question is no longer open."""
    if call := questions.open_ones().filter(id=key).first():
        return dispatches.task_of(call.turn.session), call.question
    return Dispatch.objects.filter(id=key).first(), None


def _unanswered(work: Work) -> list[Item]:
    """This turn's user messages, and earlier ones that no answer has followed."""
    round_ = work.turn.round
    messages = work.session.items.filter(type="message", round__lte=round_)
    latest = takewhile(
        lambda item: item.round == round_ or item.private or item.data["role"] == "user",
        messages.order_by("-round", "-seq").iterator(10),
    )
    return [
        item for item in latest if item.data["role"] == "user" and not item.data.get("interrupted")
    ][::-1]


def _is_the_servers(item: Item) -> bool:
    return item.created_by is None and ("notice" in item.data or bool(item.data.get("is_meta")))


def _screen_message(work: Work, item: Item) -> str | None:
    """Gives the reason if it is denied."""
    decision = gate.decide(work, "request", item.id, request_data(work.session, item.data))
    if decision.result == "DENY":
        seen = content.user_message(rulings.denial(decision.reason))
    elif decision.data:
        seen = content.with_text(item.data, decision.data["user_content"])
    else:
        return None
    with work.lease.tx():
        write(item, private={"content": seen["content"]})
    return decision.reason if decision.result == "DENY" else None

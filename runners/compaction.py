"""Keeping a history within its model's window, by putting a summary in place of the older part."""

import logging
from collections.abc import Sequence
from itertools import takewhile

from omnigent.core.text import cut
from runners import history, sizes, summaries
from runners.checkpoints import inputs
from runners.harnesses.base import Entry, Message, ModelError, ToolCall, ToolOutput
from runners.history import Past, is_answer, is_input
from runners.work import Work
from sessions_app.agents.executors import MODEL_LOOPS
from sessions_app.lifecycle import compactions, endings, outputs, transcript
from sessions_app.lifecycle.tree import write
from sessions_app.models import Call, Dispatch, Turn

log = logging.getLogger(__name__)

KEPT_SHARE = 0.4  # Of the size at which compaction starts.
SMALLEST_WINDOW = 8000  # What is assumed of a model that has refused less than its stated window.
MAX_LISTED = 50


def fitted(work: Work, instructions: str) -> list[Entry]:
    """The turn's history, compacted first if it has come near the window."""
    past = history.load(work)
    if _is_automatic(work) and not past.just_compacted and _is_full(work, past, instructions):
        try:
            if _compact(work, past, work.window, _kept_tokens(work)):
                past = history.load(work)
        except ModelError as error:  # There may still be room for an answer.
            log.warning("Cannot compact session %s: %s", work.session.id, error.message)
    return past.entries()


def make_room(work: Work, error: ModelError) -> None:
    """Compact if the provider found the history too long. Otherwise raise `error`."""
    if error.code != "context_length_exceeded" or not _is_automatic(work):
        raise error
    past = history.load(work)
    size = max(sizes.of_history(past.entries()), 2000)
    window = min(work.window, max(size, SMALLEST_WINDOW))
    if not _compact(work, past, window, min(_kept_tokens(work), size // 2)):
        raise error


def on_request(work: Work) -> list[Call] | None:
    """The step that a `compact` event asks for. None if the turn has nothing else to do."""
    inputs.screen_messages(work)
    past, failure = history.load(work), None
    try:
        if not past.just_compacted:
            _compact(work, past, work.window, _kept_tokens(work))
    except ModelError as error:  # The session is as usable as before, so it has not failed.
        failure = {"source": "llm", "code": error.code, "message": error.message}
    with work.lease.tx() as tree:
        if failure:
            transcript.add_output(tree, work.session, "error", failure, work.turn)
        if work.turn.compaction == Turn.Compaction.ONLY:
            endings.complete(tree, work.turn, "")  # A task is never left to such a turn.
            return None
        write(work.turn, compaction=None)
    return []


def _is_automatic(work: Work) -> bool:
    """Another agent's program compacts by itself, and a script has no window."""
    return work.spec.executor.harness in MODEL_LOOPS


def _threshold(work: Work) -> float:
    return work.window * work.spec.compaction.trigger_threshold


def _kept_tokens(work: Work) -> float:
    return _threshold(work) * KEPT_SHARE


def _is_full(work: Work, past: Past, instructions: str) -> bool:
    """By the provider's last count plus what has come since, or by our estimate of the whole."""
    entries = [line.entry for line in past.lines]
    since = takewhile(lambda entry: not is_answer(entry), reversed(entries))
    counted = (work.session.context_tokens or 0) + sizes.of_history(since)
    estimated = sizes.of_text(instructions) + sizes.of_history([*past.lead_in(), *entries])
    return max(counted, estimated) >= _threshold(work)


def _compact(work: Work, past: Past, window: int, kept_tokens: float) -> bool:
    """False if there is nothing to sum up."""
    entries = [line.entry for line in past.lines]
    start = first_kept(entries, work.spec.compaction.recent_window, kept_tokens)
    if not start:
        return False
    with work.lease.tx() as tree:
        tree.emit(work.session, "response.compaction.in_progress", response_id=work.turn.id)
    summary = summaries.summarise(work, past.summary, entries[:start], window)

    this_turn = [line.entry for line in past.lines[:start] if line.round == work.turn.round]
    asked = [past.request, *(e.text for e in this_turn if isinstance(e, Message) and is_input(e))]
    request = outputs.ends("\n\n".join(filter(None, asked)), sizes.share_in_chars(window))
    after = Past(past.lines[start:], summary, _open_work(work), request)
    data = {
        "summary": summary,
        "last_item_id": past.lines[start - 1].item_id,
        "token_count": sizes.of_history(after.entries()),
    }
    private = {"open_work": after.open_work, "request": request}
    read_from = min(line.seq for line in past.lines[start - 1 :])
    with work.lease.tx() as tree:
        compactions.mark(tree, work.turn, data, private, read_from)
    return True


def first_kept(entries: Sequence[Entry], recent: int, tokens: float) -> int:
    """Where the part that stays word for word begins. 0 if nothing can go.

    It has the latest `recent` answers with what led to them, as far as `tokens` allow, and at
    most half of the answers of a history that has no more. The latest input always stays.
    """
    answered = [
        is_answer(entry) and not (at and is_answer(entries[at - 1]))
        for at, entry in enumerate(entries)
    ]
    answers, size = sum(answered), sizes.of_history(entries)
    kept = recent if answers > recent else answers // 2
    earliest = 0 if answers else len(entries) // 2
    last_output = {e.call_id: at for at, e in enumerate(entries) if isinstance(e, ToolOutput)}
    start, unanswered = 0, set[str]()
    for at, entry in enumerate(entries, 1):
        answers, size = answers - answered[at - 1], size - sizes.of_entry(entry)
        if isinstance(entry, ToolCall) and last_output.get(entry.call_id, 0) >= at:
            unanswered.add(entry.call_id)
        elif isinstance(entry, ToolOutput):
            unanswered.discard(entry.call_id)
        if not unanswered and _ends_a_step(entry, entries[at] if at < len(entries) else None):
            start = at
            if answers <= kept and size <= tokens and at >= earliest:
                break
    return start


def _ends_a_step(entry: Entry, following: Entry | None) -> bool:
    if following is None:
        return not is_input(entry)
    return is_input(following) or isinstance(entry, ToolOutput)


def _open_work(work: Work) -> str:
    """What the model must not forget, whatever the summary says."""
    found = list(work.session.dispatches.filter(state__in=Dispatch.OPEN).order_by("id"))
    lines = [
        f"- {each.agent_name}, task id handle_{each.id}"
        if each.turn_id
        else f"- {each}, task id {each.child_id or each.id}: {cut(each.objective, 200)}"
        for each in found[:MAX_LISTED]
    ]
    if len(found) > MAX_LISTED:
        lines.append(f"- {len(found) - MAX_LISTED} more, which sys_session_list shows")
    lines += [f"- timer {timer.id}: {cut(timer.note, 200)}" for timer in work.session.timers.all()]
    return "\n".join(lines)

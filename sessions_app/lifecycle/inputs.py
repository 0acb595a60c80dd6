"""Pending input: what each kind does, and which turn gets to read it.

A message is stored in the transcript at once, for the session's next round. Its `PendingInput` row
says what it asks of the engine, until a turn takes it.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from django.db.models import F, Max, QuerySet

from omnigent.core.prepared import delete, insert, new, prepared
from omnigent.core.text import Json
from sessions_app.lifecycle import transcript
from sessions_app.lifecycle.tree import Tree, write
from sessions_app.models import Call, Dispatch, Item, PendingInput, Session, Turn

Kind = PendingInput.Kind


class Rule(NamedTuple):
    starts_turn: bool = True
    for_task: bool = False  # It is answered as part of the session's task, if there is one.
    holds_result: bool = False  # That task cannot settle while it waits.
    survives_interrupt: bool = False  # As `CARRIED_OVER`. Otherwise it is never answered.


RULES: Mapping[str, Rule] = {
    Kind.MESSAGE: Rule(),
    Kind.STEER: Rule(),
    Kind.NUDGE: Rule(),
    Kind.INSTRUCTION: Rule(for_task=True, holds_result=True),
    Kind.RESULT: Rule(for_task=True, holds_result=True, survives_interrupt=True),
    Kind.QUESTION: Rule(for_task=True, holds_result=True, survives_interrupt=True),
    Kind.KNOWN_RESULT: Rule(for_task=True, survives_interrupt=True),
    Kind.REMINDER: Rule(for_task=True, holds_result=True),
    Kind.RETRY: Rule(for_task=True, holds_result=True),
    Kind.TIMER: Rule(for_task=True),
    Kind.COMPACT: Rule(),
    Kind.CARRIED_OVER: Rule(starts_turn=False, survives_interrupt=True),
}
FROM_PEOPLE = (Kind.MESSAGE, Kind.STEER)
CAUSES = frozenset(Item.Cause)


@prepared
def _waiting(session_id: str) -> QuerySet[PendingInput]:
    return PendingInput.objects.filter(session_id=session_id).order_by("id")


@prepared
def _running_on(child_id: str) -> QuerySet[Dispatch]:
    return Dispatch.objects.filter(child_id=child_id, state=Dispatch.State.RUNNING)


def waiting(session: Session) -> list[PendingInput]:
    """Oldest first."""
    return _waiting(session.id)


def task_of(session: Session) -> Dispatch | None:
    """The dispatch that a session is working on."""
    return _running_on.first(session.id) if session.takes_tasks else None


def add(tree: Tree, session: Session, kind: Kind, **fields: Any) -> None:
    """Store an input with `fields` of the model set. The engine then acts on it."""
    if RULES[kind].for_task and "task" not in fields:
        fields["task"] = task_of(session)
    insert(new(PendingInput, session_id=session.id, kind=kind, **fields))
    tree.touch(session)


def deliver(
    tree: Tree,
    session: Session,
    data: Json,
    kind: Kind,
    *,
    author: str | None = None,
    tools: Sequence[Json] = (),
    model: str | None = None,
    **fields: Any,
) -> Item:
    """Store a user message in the transcript, and `add` its input."""
    cause = kind if kind in CAUSES else None
    item = transcript.add_input(tree, session, data, author, cause=cause)
    fields = {"sender": author or "", **fields}
    add(tree, session, kind, item=item, client_tools=list(tools), model_override=model, **fields)
    return item


def holding_back(task_id: str, pending: Sequence[PendingInput]) -> list[PendingInput]:
    return [each for each in pending if each.task_id == task_id and RULES[each.kind].holds_result]


def needs_answer(pending: PendingInput) -> bool:
    return RULES[pending.kind].starts_turn and pending.kind != Kind.COMPACT


def is_from_person(pending: PendingInput) -> bool:
    return pending.kind in FROM_PEOPLE


def next_batch(
    pending: Sequence[PendingInput], task: Dispatch | None
) -> tuple[list[PendingInput], Dispatch | None]:
    """What the next turn takes, and the task that it works on. Nothing, if no turn is due.

    A task's input and other input never share a turn, so a reply to a person cannot become the
    task's result. The side with the oldest input goes first.
    """
    if not any(RULES[each.kind].starts_turn for each in pending):
        return [], None

    def side(each: PendingInput) -> Dispatch | None:
        return task if task and each.task_id == task.id else None

    chosen = next(map(side, filter(needs_answer, pending)), None)
    return [each for each in pending if side(each) is chosen or not needs_answer(each)], chosen


def open_round(
    tree: Tree, session: Session, pending: Sequence[PendingInput], taken: Sequence[PendingInput]
) -> None:
    """Let the model see the `taken` input. The messages of the rest move to the round after."""
    tree.change(session, round=session.round + 1)
    if later := [each.item_id for each in set(pending).difference(taken) if each.item_id]:
        Item.objects.filter(seq__in=later).update(round=F("round") + 1)
    for each in taken:
        if each.awaits_policies:  # The turn runs them before its first model call.
            write(each, kind=Kind.CARRIED_OVER)
        else:
            delete(each)


def show(tree: Tree, turn: Turn, screened: PendingInput, data: Json) -> None:
    """Store the message of an input that has passed the policies, for `turn` if that took it."""
    session, is_taken = tree.session(turn.session_id), screened.kind == Kind.CARRIED_OVER
    item = transcript.add_input(tree, session, data, turn=turn if is_taken else None)
    if is_taken:
        delete(screened)
    else:
        write(screened, item=item)


def has_steering(pending: Sequence[PendingInput]) -> bool:
    return any(each.kind == Kind.STEER for each in pending)


def take_steering(tree: Tree, session: Session, turn: Turn) -> None:
    """Move a running turn on to a new round, which begins with the messages that steer it."""
    pending = waiting(session)
    if steering := [each for each in pending if each.kind == Kind.STEER]:
        open_round(tree, session, pending, steering)
        write(turn, round=session.round, steers=turn.steers + 1)


def interrupt(
    pending: Sequence[PendingInput], keep: Callable[[PendingInput], bool]
) -> list[PendingInput]:
    """Stop input from starting a turn, and return that which `keep` spares. Its messages stay."""
    for each in pending:
        if keep(each):
            continue
        if RULES[each.kind].survives_interrupt:
            write(each, kind=Kind.CARRIED_OVER)
        else:
            delete(each)
    return list(filter(keep, pending))


def is_unread(question: Call, parent_id: str) -> bool:
    return PendingInput.objects.filter(session_id=parent_id, question=question).exists()


def _results(session: Session) -> QuerySet[PendingInput]:
    return PendingInput.objects.filter(session=session, kind=Kind.RESULT)


def mark_known(session: Session, results: Sequence[Dispatch]) -> None:
    """The session has read these results, so their notices do not hold back its own."""
    _results(session).filter(reply_to__in=results).update(kind=Kind.KNOWN_RESULT)


@contextmanager
def caused_by(session: Session) -> Iterator[None]:
    """Results that arrive during the block come from the session's own tool call."""
    before = _results(session).aggregate(last=Max("id", default=0))["last"]
    yield
    _results(session).filter(id__gt=before).update(kind=Kind.KNOWN_RESULT)

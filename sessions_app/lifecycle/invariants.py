"""What holds for every tree between transactions, beyond the database's own constraints."""

from collections import Counter
from collections.abc import Iterator

from sessions_app.lifecycle import dispatches, elicitations, inputs, status
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Call, Dispatch, Item, RateLimitTicket, Session, Turn


def invariants(tree: Tree) -> list[str]:
    """One sentence for each rule that a locked tree breaks. An empty list means it is sound."""
    tree.flush()
    members = tree.subtree(tree.root)
    broken = [
        f"Session {session.id} {problem}."
        for session in members
        if not session.outside and not session.stopping
        for check in (_turns, _pending_input, _status)
        for problem in check(tree, session)
    ]
    if tree.root.tree_size != len(members):
        broken.append(f"The tree counts {tree.root.tree_size} sessions, and has {len(members)}.")
    return [*broken, *_open_rows(tree), *_results(tree)]


def _turns(tree: Tree, session: Session) -> Iterator[str]:
    turn = session.turns.filter(finished_at=None, background=False).first()
    if (turn and turn.id) != session.active_turn_id:
        yield f"names {session.active_turn_id} as its active turn, but {turn} is open"
    task = inputs.task_of(session)
    if turn and turn.task_id not in (None, task and task.id):
        yield "has an open turn for a task that is not running"
    if task and not (turn or task.cancelling or dispatches.has_working_children(session)):
        yield "has a task, but no open turn and no child at work"


def _pending_input(tree: Tree, session: Session) -> Iterator[str]:
    for each in inputs.waiting(session):
        if inputs.RULES[each.kind].starts_turn and session.active_turn_id is None:
            yield f"has pending input ({each.kind}) and no turn to follow"
        if each.item and inputs.needs_answer(each) and each.item.round != session.round + 1:
            yield f"has pending input ({each.kind}) whose message is not in the next round"


def _status(tree: Tree, session: Session) -> Iterator[str]:
    for name, value in status.derive(tree, session)._asdict().items():
        if getattr(session, name) != value:
            yield f"has {name} {getattr(session, name)!r}, but its rows say {value!r}"


def _open_rows(tree: Tree) -> Iterator[str]:
    turns = Turn.objects.filter(session__root=tree.root)
    open_calls = Call.objects.filter(turn__in=turns, state__in=Call.OPEN)
    for call in open_calls.filter(turn__finished_at__isnull=False):
        yield f"Call {call.id} is open, and its turn has ended."
    asked = elicitations.pending().filter(session__root=tree.root)
    for each in asked.filter(turn__finished_at__isnull=False):
        yield f"Elicitation {each.id} is pending, and its turn has ended."
    for turn in turns.filter(state=Turn.State.PARKED):
        waits = open_calls.filter(turn=turn, state=Call.State.WAITING).exists()
        waits = waits or RateLimitTicket.objects.filter(turn=turn, fence=turn.fence).exists()
        if not waits and not asked.filter(turn=turn).exists():
            yield f"Turn {turn.id} is parked, and waits for nothing."
    blocking = dispatches.open_tasks().filter(form__in=Dispatch.BLOCKING, cancelling=False)
    for task in blocking.filter(parent__root=tree.root, call__state=Call.State.DONE):
        yield f"Task {task.id} is open, and the call that waits for it has its output."


def _results(tree: Tree) -> Iterator[str]:
    messages = Item.objects.filter(session__root=tree.root, data__has_key="notice")
    notices = [data["notice"] for data in messages.values_list("data", flat=True)]
    told = Counter(notice["task_id"] for notice in notices if notice["status"] != "asking")
    for task in Dispatch.objects.filter(parent__root=tree.root, id__in=told):
        if told[task.id] > 1 or task.state in Dispatch.OPEN:
            yield f"Task {task.id} is {task.state}, and has {told[task.id]} notices of its result."

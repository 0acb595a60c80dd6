"""Makes a span of each task, turn and tool call, once the transaction that ends it has committed.

A span is built from stored ids and times, so any process can end what another one began.
"""

from collections.abc import Callable, Iterable

from django.conf import settings

from omnigent.core.text import Json
from sessions_app import wire
from sessions_app.lifecycle.tree import Tree
from sessions_app.models import Call, Dispatch, Item, Outcome, Session, Turn
from sessions_app.observability.traces import content, export
from sessions_app.observability.traces.export import Span


def agent_key(turn: Turn) -> str:
    """All turns of a task share the task's span. Any other turn has its own."""
    return turn.task_id or turn.id


def task_ended(tree: Tree, task: Dispatch) -> None:
    def span() -> Span:
        attributes = _about(str(task.child_id), task.agent_name, task.outcome)
        attributes["omnigent.run.id" if task.is_run else "omnigent.task.id"] = task.id
        if settings.TRACE_CONTENT:
            answer = task.result if task.outcome == Outcome.COMPLETED else None
            attributes |= _exchange(tree, [task.objective], answer)
        # A retry's call may be in an earlier caller's trace.
        call_id = None if task.retry_of_id else task.call_id
        return Span(
            task.id,
            call_id or _top_key(tree.root, task.id),
            "invoke_agent",
            task.agent_name,
            task.created_at,
            tree.now,
            attributes,
            _error_type(task.outcome, task.error_code),
        )

    _after_commit(tree, span)


def turn_ended(tree: Tree, turn: Turn) -> None:
    if turn.task_id or turn.background:
        return
    agent_name = tree.session(turn.session_id).agent_name

    def span() -> Span:
        attributes = _about(turn.session_id, agent_name, turn.outcome)
        if settings.TRACE_CONTENT:
            attributes |= _messages_of(tree, turn)
        return Span(
            turn.id,
            _top_key(tree.root, turn.id),
            "invoke_agent",
            agent_name,
            turn.created_at,
            tree.now,
            attributes,
            _error_type(turn.outcome, (turn.error or {}).get("code")),
        )

    _after_commit(tree, span)


def call_ended(tree: Tree, turn: Turn, call: Call, output: str, outcome: str) -> None:
    agent_name = tree.session(turn.session_id).agent_name
    parent_key = turn.dispatch.call_id if turn.background else agent_key(turn)

    def span() -> Span:
        attributes = _about(turn.session_id, agent_name, outcome) | {
            "gen_ai.tool.name": call.name[: export.MAX_SPAN_NAME],
            "gen_ai.tool.call.id": call.call_id[: export.MAX_SPAN_NAME],
        }
        if settings.TRACE_CONTENT:
            attributes["gen_ai.tool.call.arguments"] = content.text(call.arguments)
            attributes["gen_ai.tool.call.result"] = content.text(output)
        return Span(
            call.id,
            parent_key,
            "execute_tool",
            call.name,
            call.created_at,
            tree.now,
            attributes,
            _error_type(outcome),
        )

    _after_commit(tree, span)


def _after_commit(tree: Tree, span: Callable[[], Span]) -> None:
    traceparent = tree.root.traceparent
    tree.after_commit(lambda: export.send(tree.root.id, traceparent, span()))


def _about(session_id: str, agent_name: str, outcome: str | None) -> Json:
    return {
        "gen_ai.conversation.id": session_id,
        "gen_ai.agent.name": agent_name,
        "omnigent.outcome": str(outcome),
    }


def _error_type(outcome: str | None, code: str | None = None) -> str | None:
    return None if outcome in (Outcome.COMPLETED, Outcome.CANCELLED) else code or str(outcome)


def _top_key(root: Session, key: str) -> str | None:
    """Without a caller, later work goes under the tree's first, so that a trace has one root."""
    if root.traceparent:
        return None
    turns = Turn.objects.filter(session=root, background=False).only("task")
    first = turns.order_by("round").first()
    return agent_key(first) if first and agent_key(first) != key else None


def _exchange(tree: Tree, asked: Iterable[str], answer: str | None) -> Json:
    """Stored input keeps what a policy has removed. The `chat` spans show what the model read."""
    return content.exchange(() if tree.root.has_rulings else asked, answer)


def _messages_of(tree: Tree, turn: Turn) -> Json:
    rounds = (turn.first_round, turn.round)
    items = Item.objects.filter(session=turn.session_id, type="message", round__range=rounds)
    latest = items.order_by("-seq").values_list("data", flat=True)
    asked = latest.filter(data__role="user")[: content.MAX_PARTS]
    answer = latest.filter(data__role="assistant", response_id=turn.id).first()
    return _exchange(tree, map(wire.message_text, asked), answer and wire.message_text(answer))

"""Storing one answer of a model, with what it cost."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime

from omnigent.core.prepared import insert, new
from omnigent.core.text import Json
from sessions_app import wire
from sessions_app.lifecycle import calls, transcript
from sessions_app.lifecycle.tree import Tree, write
from sessions_app.models import Call, Session, Turn, Usage
from sessions_app.models.usage import TokenUsage
from sessions_app.wire import events


@dataclass(frozen=True)
class Draft:
    """An item that is yet to be stored."""

    type: str
    data: Json
    private: Json | None = None
    for_client: bool = False
    outcome: str | None = None


def record(
    tree: Tree,
    turn: Turn,
    drafts: Sequence[Draft],
    spend: TokenUsage,
    started_at: datetime,
    context_window: int,
) -> list[Call]:
    """Store an answer's items and its cost, and return the calls that it opens."""
    opened = _add(tree, turn, drafts)
    charge(tree, turn, spend, started_at, context_window)
    write(turn, answers=turn.answers + 1, lapses=0, tokens=turn.tokens, phases=turn.phases)
    return opened


def hold(turn: Turn, drafts: Sequence[Draft], spend: TokenUsage, ending: str) -> None:
    """Keep an answer, recorded with no items, out of sight until it is screened or merged."""
    held = {"drafts": list(map(asdict, drafts)), "model": spend.model, "usage": _tokens(spend)}
    write(turn, held_answer=held | {"ending": ending})


def release(tree: Tree, turn: Turn, drafts: Sequence[Draft]) -> list[Call]:
    """Store what the policies made of an answer, and return the calls that it opens."""
    write(turn, held_answer=None)
    return _add(tree, turn, drafts)


def _add(tree: Tree, turn: Turn, drafts: Sequence[Draft]) -> list[Call]:
    session, opened = tree.session(turn.session_id), []
    for draft in drafts:
        if draft.type == "function_call":
            opened.append(
                calls.open_call(tree, session, turn, draft.data, draft.private, draft.for_client)
            )
        else:
            transcript.add_output(
                tree, session, draft.type, draft.data, turn, draft.private, draft.outcome
            )
    return list(map(insert, opened))


def charge(
    tree: Tree,
    turn: Turn,
    spend: TokenUsage,
    started_at: datetime,
    context_window: int,
    purpose: str = Usage.Purpose.TURN,
) -> None:
    """Count a model call once: in a row of its own, and in the sums of the session's lineage."""
    session = tree.session(turn.session_id)
    usage = new(
        Usage,
        user_id=session.owner_id,
        purpose=str(purpose),
        root_id=tree.root.id,
        session_id=session.id,
        response_id=turn.id,
        agent_name=session.agent_name,
        started_at=started_at,
        **vars(spend),
    )
    insert(usage)
    tokens = _tokens(spend)
    turn.tokens = _plus(turn.tokens, tokens)
    for member in tree.lineage(session):
        add_usage(tree, member, spend)
    tree.change(session, context_tokens=tokens["total_tokens"])
    tree.emit(
        session,
        events.UsageChanged(
            **wire.usage_fields(session),
            context_tokens=session.context_tokens,
            context_window=context_window,
        ),
    )


def add_usage(tree: Tree, session: Session, spend: TokenUsage) -> None:
    more = {
        **_tokens(spend),
        "cache_read_input_tokens": spend.cache_read_tokens,
        "cache_creation_input_tokens": spend.cache_write_tokens,
        "total_cost_usd": spend.cost_usd,
    }
    total = _plus(session.usage.get(spend.model, {}), more)
    tree.change(session, usage=session.usage | {spend.model: total})


def _tokens(spend: TokenUsage) -> Json:
    return {
        "input_tokens": spend.input_tokens,
        "output_tokens": spend.output_tokens,
        "total_tokens": spend.input_tokens + spend.output_tokens,
    }


def _plus(sums: Json, more: Json) -> Json:
    return {
        key: sums.get(key) if value is None else (sums.get(key) or 0) + value
        for key, value in more.items()
    }

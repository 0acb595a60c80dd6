"""Sessions that run elsewhere, such as in a terminal. They never run a turn here."""

from typing import Any

from django.contrib.auth.models import User
from django.db.models import Q

from omnigent.core.db import write_tx
from omnigent.core.text import to_json
from sessions_app import catalog, wire
from sessions_app.coordination import crew, nudges
from sessions_app.coordination.locking import lock_record
from sessions_app.lifecycle import sessions, transcript
from sessions_app.lifecycle.tree import Tree, planted, write
from sessions_app.models import Agent, Nudge, Session

SENT_BY_PEOPLE = Q(type="message", data__role="user", created_by__isnull=False)


def find(owner: User, external_id: str) -> Session | None:
    known = Session.objects.filter(owner=owner, depth=0, external_session_id=external_id)
    return known.exclude(outside="").first()


def session_for(owner: User, provider: str, external_id: str, **fields: Any) -> Session:
    """The one session for a conversation, made with `fields` if it is new. Hold no tree."""
    if found := find(owner, external_id):
        return found
    agent = _stand_in(owner, provider)
    with write_tx():
        lock_record()  # Nobody else can lock the new root, so the order of locks is kept.
        if found := find(owner, external_id):
            return found
        made = Session(
            owner=owner, agent=agent, outside=provider, external_session_id=external_id, **fields
        )
        with planted(made):
            return made


def _stand_in(owner: User, provider: str) -> Agent:
    """Every session has an agent. This one has no tools and calls no model."""
    file = {
        "name": provider,
        "description": f"Stands for {provider} sessions that run outside this server.",
        "prompt": "This agent runs outside the server.",
        "executor": {"harness": "scripted"},
    }
    upload = catalog.Upload({f"{provider}.yaml": to_json(file).encode()}, trusted=False)
    return catalog.register(owner, upload)


def sub_agent(tree: Tree, main: Session, name: str, kind: str = "") -> Session:
    """The open sub-agent of that name. One that we did not know of is made, as an outside child."""
    for member in crew.named(main, name):
        if not member.closed:
            return tree.adopt(member)
    title = f"{kind}:{name}" if kind else name
    fields = {"outside": main.outside or "mcp", "external_session_id": name, "title": title}
    return sessions.spawn(tree, main, main.agent, **fields)


def collect(tree: Tree, session: Session) -> list[str]:
    """Take the nudges and the messages that wait for an outside session. Hold the record."""
    news = []
    for nudge in Nudge.objects.filter(record_id=session.id, delivered_at=None).order_by("id"):
        write(nudge, delivered_at=tree.now)
        news.append(
            wire.message_text(transcript.add_input(tree, session, nudges.message(nudge)).data)
        )
    if session.unseen:
        for item in session.items.filter(SENT_BY_PEOPLE, round__gt=session.round).order_by("seq"):
            news.append(f"[Message from {item.created_by}]\n{wire.message_text(item.data)}")
        tree.change(session, round=session.round + 1, unseen={})
    return news

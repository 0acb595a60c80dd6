"""Sessions that run elsewhere, such as in a terminal. They never run a turn here."""

from typing import Any

from django.contrib.auth.models import User
from django.db.models import Q

from omnigent.core.db import separately, write_tx
from omnigent.core.text import to_json
from sessions_app import catalog, wire
from sessions_app.coordination import nudges, subagents
from sessions_app.lifecycle import inputs, sessions, transcript
from sessions_app.lifecycle.transactions import new_tree
from sessions_app.lifecycle.tree import Tree, write
from sessions_app.lifecycle.user_locks import lock_users
from sessions_app.models import Agent, Nudge, Session

PLACEHOLDER_PROMPT = "This agent runs outside the server."
SENT_BY_PEOPLE = Q(type="message", data__role="user", created_by__isnull=False)


def find(owner: User, external_id: str) -> Session | None:
    known = Session.objects.filter(owner=owner, depth=0, external_session_id=external_id)
    return known.exclude(outside="").first()


def session_for(owner: User, provider: str, external_id: str, **fields: Any) -> Session:
    """Returns the session for a conversation, or creates it with `fields`. Hold no tree lock."""
    if found := find(owner, external_id):
        return found
    with separately():  # A repeated request finds both again.
        agent = _placeholder_agent(owner, provider)
    with separately(), write_tx():
        lock_users(owner.pk)  # Nobody else can lock the new root, so the order of locks is kept.
        if found := find(owner, external_id):
            return found
        session = Session(
            owner=owner, agent=agent, outside=provider, external_session_id=external_id, **fields
        )
        with new_tree(session):
            return session


def _placeholder_agent(owner: User, provider: str) -> Agent:
    """Returns an agent with no tools and no model, because every session needs an agent."""
    file = {
        "name": provider,
        "description": f"Stands for {provider} sessions that run outside this server.",
        "prompt": PLACEHOLDER_PROMPT,
        "executor": {"harness": "scripted"},
    }
    upload = catalog.Upload({f"{provider}.yaml": to_json(file).encode()}, trusted=False)
    return catalog.register(owner, upload)


def sub_agent(tree: Tree, main: Session, name: str, kind: str = "") -> Session:
    """Returns the open sub-agent of that name, or creates it as an outside child."""
    for member in subagents.find_by_name(main, name):
        if not member.closed:
            return tree.adopt(member)
    title = f"{kind}:{name}" if kind else name
    fields = {"outside": main.outside or "mcp", "external_session_id": name, "title": title}
    return sessions.spawn(tree, main, main.agent, **fields)


def take_messages(tree: Tree, session: Session) -> list[str]:
    """Takes the nudges and messages that wait for an outside session. Needs `lock_users`."""
    incoming = []
    for nudge in Nudge.objects.filter(record_id=session.id, delivered_at=None).order_by("id"):
        write(nudge, delivered_at=tree.now)
        incoming.append(
            wire.message_text(transcript.add_input(tree, session, nudges.message(nudge)).data)
        )
    if pending := inputs.waiting(session):
        for item in session.items.filter(SENT_BY_PEOPLE, round__gt=session.round).order_by("seq"):
            incoming.append(f"[Message from {item.created_by}]\n{wire.message_text(item.data)}")
        inputs.open_round(tree, session, pending, pending)
    return incoming

"""Handing work to a child or to a background turn, and settling it once."""

from omnigent.core.text import Json
from sessions_app import wire
from sessions_app.lifecycle import messages, reports, scheduling, transcript
from sessions_app.lifecycle.tree import Tree, write
from sessions_app.models import Call, Dispatch, Session, Turn


def task_of(child: Session) -> Dispatch | None:
    """The dispatch that a session is working on."""
    if child.parent_id is None:
        return None
    return Dispatch.objects.filter(child=child, state=Dispatch.State.RUNNING).first()


def children_at_work(parent: Session) -> bool:
    return Dispatch.objects.filter(parent=parent, state__in=Dispatch.OPEN, turn=None).exists()


def short_title(child: Session) -> str:
    return (child.title or child.id).removeprefix(f"{child.agent_name}:")


def send(tree: Tree, call: Call, child: Session, message: Json) -> None:
    """Give a child a message. If it is at work for its parent, one result follows for both."""
    if child.round == 0 or task_of(child) is None:
        parent = tree.session(str(child.parent_id))
        dispatch = Dispatch.objects.create(
            parent=parent,
            call=call,
            form=Dispatch.Form.SEND,
            child=child,
            agent_name=child.agent_name,
            title=short_title(child),
            objective=wire.message_text(message),
        )
        resource = {"title": dispatch.title}
        transcript.mark(tree, parent, "session.subagent.delegated", "session", child.id, resource)
    messages.deliver(tree, child, message)


def run_in_background(tree: Tree, turn: Turn, call: Call, tool: str, arguments: str) -> Dispatch:
    """Run one tool call beside the session's turns. Its output goes to the inbox, silently."""
    session = tree.session(turn.session_id)
    job = Turn.objects.create(
        session=session,
        round=turn.round,
        background=True,
        agent_version=turn.agent_version,
        due_at=scheduling.lease_end(),
    )
    Call.objects.create(turn=job, call_id=job.id, name=tool, arguments=arguments)
    scheduling.enqueue(tree, session, job)
    return Dispatch.objects.create(
        parent=session, call=call, form=Dispatch.Form.TOOL, turn=job, agent_name=tool
    )


def settle(tree: Tree, dispatch: Dispatch, state: str, result: str, *, wake: bool = True) -> None:
    """End an open dispatch and tell its parent. `wake=False` leaves only the inbox entry."""
    write(dispatch, state=state, result=result, settled_at=tree.now, unread=True)
    if dispatch.child_id is None:
        return
    parent, child = tree.session(dispatch.parent_id), tree.session(dispatch.child_id)
    resource = {"title": dispatch.title, "status": state}
    transcript.mark(tree, parent, "session.subagent.returned", "session", child.id, resource)
    if wake:
        unread = Dispatch.objects.filter(parent=parent, unread=True).count()
        inline = parent.agent.definition().spec.delivery == "inline"
        transcript.add_input(tree, parent, reports.notice(dispatch, unread, inline=inline))
        scheduling.wake(tree, parent, notice=True)


def read_inbox(tree: Tree, session: Session) -> list[Dispatch]:
    """Take every unread entry, in order of arrival."""
    unread = Dispatch.objects.filter(parent=session, unread=True)
    entries = list(unread.order_by("settled_at", "id"))
    unread.update(unread=False)
    return entries

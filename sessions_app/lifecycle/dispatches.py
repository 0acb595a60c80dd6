"""Handing work to a child or to a background turn, and settling it once."""

from omnigent.core.text import Json
from sessions_app import wire
from sessions_app.lifecycle import messages, reports, scheduling, transcript
from sessions_app.lifecycle.tree import Tree, write
from sessions_app.models import Call, Dispatch, Session, Turn
from sessions_app.policies import rules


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
        due_at=tree.now,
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
        if any(rule.sees("tool_result") for rule in rules.in_force(parent, tree.root)):
            write(dispatch, unread=False)  # The parent's turn screens it, then calls `release`.
            tree.change(parent, unscreened=parent.unscreened | {dispatch.id: parent.round + 1})
        else:
            _announce(tree, parent, dispatch)
        scheduling.wake(tree, parent, notice=True)


def release(tree: Tree, dispatch: Dispatch, result: str, turn: Turn) -> None:
    """Announce a result as the parent's policies left it, to the turn that it woke."""
    parent = tree.session(dispatch.parent_id)
    rounds = dict(parent.unscreened)
    if (round_ := rounds.pop(dispatch.id, None)) is not None:
        tree.change(parent, unscreened=rounds)
        write(dispatch, result=result, unread=True)
        _announce(tree, parent, dispatch, turn if round_ <= turn.round else None)


def _announce(tree: Tree, parent: Session, dispatch: Dispatch, turn: Turn | None = None) -> None:
    unread = Dispatch.objects.filter(parent=parent, unread=True).count()
    inline = parent.agent.definition().spec.delivery == "inline"
    verdicts = reports.verdicts_on(dispatch) if tree.root.has_rulings else ""
    notice = reports.notice(dispatch, unread, inline=inline, verdicts=verdicts)
    transcript.add_input(tree, parent, notice, turn=turn)


def read_inbox(tree: Tree, session: Session) -> list[Dispatch]:
    """Take every unread entry, in order of arrival."""
    unread = Dispatch.objects.filter(parent=session, unread=True)
    entries = list(unread.order_by("settled_at", "id"))
    unread.update(unread=False)
    return entries

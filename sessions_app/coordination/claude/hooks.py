"""Answering Claude Code's hooks, which is our only way of reaching such a session."""

from django.contrib.auth.models import User

from omnigent.core.text import Json
from sessions_app.coordination import crew, environments, outside, presence, seats
from sessions_app.coordination.briefing import briefing
from sessions_app.coordination.claude import events
from sessions_app.coordination.claude.events import HANDLERS, Heard
from sessions_app.coordination.claude.payloads import Hook
from sessions_app.coordination.locking import lock_record
from sessions_app.lifecycle.tree import Tree, locked, write
from sessions_app.models import AgentRecord

EVENTS = (*HANDLERS, "SessionEnd")
MCP_NAME = "omnigent"
# What a session on hold may still use. Any other tool might write.
HARMLESS = (
    *("Read", "Glob", "Grep", "WebFetch", "WebSearch", "ToolSearch", "Skill"),
    *("AskUserQuestion", "TodoWrite", "TaskOutput", "TaskStop"),
)
_TAKE_CONTEXT = ("SessionStart", "SubagentStart", "UserPromptSubmit", "PostToolUse")
_STOPPED = "The user stopped this session from the server."


def answer(user: User, hook: Hook, environment: str | None) -> Json:
    """Note what a hook reports, and give what Claude Code should do about it."""
    event = hook.hook_event_name
    summarised = event == "SubagentStop" and not hook.agent_type  # A compaction, and no sub-agent.
    if event not in EVENTS or summarised:
        return {}
    with locked(outside.session_for(user, "claude", hook.session_id).id) as tree:
        lock_record()
        main = tree.root
        if event == "SessionEnd" or main.archived:
            presence.end(tree, main)
            return {}
        if not hook.by_user and presence.is_halted(main):
            return {"continue": False, "stopReason": _STOPPED} | _denial(hook, _STOPPED)
        known = crew.named(main, hook.agent_id) if hook.agent_id else [main]
        if known and hook.agent_id and presence.is_halted(known[0]):
            return _denial(hook, f"{_STOPPED} End your work now.")
        heard = _hear(tree, hook, environment)
        if not known:
            events.launched(heard)
        if event == "PreToolUse" and not _is_harmless(hook) and (hold := presence.hold_on(main)):
            return _denial(hook, presence.hold_refusal(hold).message)
        HANDLERS[event](heard)
        return _reply(heard)


def _hear(tree: Tree, hook: Hook, environment: str | None) -> Heard:
    session = main = tree.root
    if hook.agent_id:
        session = outside.sub_agent(tree, main, hook.agent_id, hook.agent_type or "")
    record = presence.hear(tree, session, main)
    write(record, asking=False, compacting=record.compacting and hook.of_compaction)
    if hook.model:
        tree.change(session, model_override=hook.model)
    seated: AgentRecord = record.dispatcher or record
    if not seated.held and not presence.hold_on(main):
        wanted = environments.lookup(main.owner, environment) if environment else None
        seats.join(tree, seated, wanted)
    return Heard(hook, tree, session, record)


def _is_ours(hook: Hook) -> bool:
    return hook.tool_name.startswith(f"mcp__{MCP_NAME}__")


def _is_harmless(hook: Hook) -> bool:
    return hook.tool_name in HARMLESS or _is_ours(hook)


def _specific(hook: Hook, **output: object) -> Json:
    return {"hookSpecificOutput": {"hookEventName": hook.hook_event_name, **output}}


def _denial(hook: Hook, reason: str) -> Json:
    if hook.hook_event_name != "PreToolUse":
        return {}
    return _specific(hook, permissionDecision="deny", permissionDecisionReason=reason)


def _reply(heard: Heard) -> Json:
    hook, event = heard.hook, heard.hook.hook_event_name
    if event == "PreToolUse" and _is_ours(hook):  # MCP alone cannot tell who is calling.
        who = {"session_id": hook.session_id, "agent": hook.agent_id or ""}
        return _specific(hook, updatedInput=hook.tool_input | who)
    if event in ("Stop", "SubagentStop"):
        if news := outside.collect(heard.tree, heard.session):
            return {"decision": "block", "reason": "\n\n".join(news)}
        events.finish(heard)
    if event not in _TAKE_CONTEXT:
        return {}
    news = [*_due_briefing(heard), *outside.collect(heard.tree, heard.session)]
    return _specific(hook, additionalContext="\n\n".join(news)) if news else {}


def _due_briefing(heard: Heard) -> list[str]:
    """At its start, after a compaction, and whenever it has gained or lost an environment."""
    held = (heard.record.dispatcher or heard.record).held
    standing = held.id if held else "hold"
    if heard.record.briefed_on == standing:
        return []
    write(heard.record, briefed_on=standing)
    return [briefing(heard.session)]

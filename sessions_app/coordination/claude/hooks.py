"""Answers Claude Code's hooks. The reply is the only way to send anything to such a session."""

from django.contrib.auth.models import User

from omnigent.core.text import Json
from sessions_app.coordination import environments, outside, presence, seats, subagents
from sessions_app.coordination.briefing import briefing
from sessions_app.coordination.claude import events
from sessions_app.coordination.claude.events import HANDLERS, HookContext
from sessions_app.coordination.claude.payloads import Hook
from sessions_app.lifecycle.transactions import locked
from sessions_app.lifecycle.tree import Tree, write
from sessions_app.lifecycle.user_locks import lock_users
from sessions_app.models import AgentRecord

EVENTS = (*HANDLERS, "SessionEnd")
MCP_NAME = "omnigent"
# What a session on hold may still use. Any other tool might write.
READ_ONLY_TOOLS = (
    *("Read", "Glob", "Grep", "WebFetch", "WebSearch", "ToolSearch", "Skill"),
    *("AskUserQuestion", "TodoWrite", "TaskOutput", "TaskStop"),
)
_ACCEPT_CONTEXT = ("SessionStart", "SubagentStart", "UserPromptSubmit", "PostToolUse")
_STOPPED = "The user stopped this session from the server."


def answer(user: User, hook: Hook, environment: str | None) -> Json:
    """Stores what a hook reports, and returns what Claude Code should do about it."""
    event = hook.hook_event_name
    is_summary = event == "SubagentStop" and not hook.agent_type  # This reports a compaction.
    if event not in EVENTS or is_summary:
        return {}
    with locked(outside.session_for(user, "claude", hook.session_id).id) as tree:
        lock_users(tree.root.owner_id)
        main = tree.root
        if event == "SessionEnd" or main.archived:
            presence.end(tree, main)
            return {}
        if not hook.by_user and presence.is_halted(main):
            return {"continue": False, "stopReason": _STOPPED} | _denial(hook, _STOPPED)
        known = subagents.find_by_name(main, hook.agent_id) if hook.agent_id else [main]
        if known and hook.agent_id and presence.is_halted(known[0]):
            return _denial(hook, f"{_STOPPED} End your work now.")
        context = _register(tree, hook, environment)
        if not known:
            events.match_launch(context)
        may_write = hook.tool_name not in READ_ONLY_TOOLS and not _is_our_mcp_tool(hook)
        if event == "PreToolUse" and may_write and (hold := presence.hold_on(main)):
            return _denial(hook, presence.hold_error(hold).message)
        HANDLERS[event](context)
        return _reply(context)


def _register(tree: Tree, hook: Hook, environment: str | None) -> HookContext:
    session = main = tree.root
    if hook.agent_id:
        session = outside.sub_agent(tree, main, hook.agent_id, hook.agent_type or "")
    record = presence.record_activity(tree, session, main)
    write(record, asking=False, compacting=record.compacting and hook.is_compaction)
    if hook.model:
        tree.change(session, model_override=hook.model)
    seated: AgentRecord = record.dispatcher or record
    if not seated.held and not presence.hold_on(main):
        wanted = environments.lookup(main.owner, environment) if environment else None
        seats.join(tree, seated, wanted)
    return HookContext(hook, tree, session, record)


def _is_our_mcp_tool(hook: Hook) -> bool:
    return hook.tool_name.startswith(f"mcp__{MCP_NAME}__")


def _hook_output(hook: Hook, **output: object) -> Json:
    return {"hookSpecificOutput": {"hookEventName": hook.hook_event_name, **output}}


def _denial(hook: Hook, reason: str) -> Json:
    if hook.hook_event_name != "PreToolUse":
        return {}
    return _hook_output(hook, permissionDecision="deny", permissionDecisionReason=reason)


def _reply(context: HookContext) -> Json:
    hook, event = context.hook, context.hook.hook_event_name
    if event == "PreToolUse" and _is_our_mcp_tool(hook):  # MCP alone cannot tell who is calling.
        who = {"session_id": hook.session_id, "agent": hook.agent_id or ""}
        return _hook_output(hook, updatedInput=hook.tool_input | who)
    if event in ("Stop", "SubagentStop"):
        if incoming := outside.take_messages(context.tree, context.session):
            return {"decision": "block", "reason": "\n\n".join(incoming)}
        events.finish(context)
    if event not in _ACCEPT_CONTEXT:
        return {}
    incoming = [*_due_briefing(context), *outside.take_messages(context.tree, context.session)]
    return _hook_output(hook, additionalContext="\n\n".join(incoming)) if incoming else {}


def _due_briefing(context: HookContext) -> list[str]:
    """Returns the briefing at the start, after a compaction, and when the environment changes."""
    held = (context.record.dispatcher or context.record).held
    situation = held.id if held else "hold"
    if context.record.briefed_on == situation:
        return []
    write(context.record, briefed_on=situation)
    return [briefing(context.session)]

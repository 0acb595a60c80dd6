"""What each of Claude Code's hooks changes in its session and its agent record."""

from collections.abc import Callable
from dataclasses import dataclass

from omnigent.core.text import Json, cut, to_json
from sessions_app import content, wire
from sessions_app.coordination import backfill, subagents
from sessions_app.coordination.claude.payloads import Hook
from sessions_app.lifecycle import sessions, status, transcript
from sessions_app.lifecycle.tree import Tree, write
from sessions_app.models import AgentRecord, CallOutcome, Session
from sessions_app.wire import events

Status, Task = Session.Status, Session.Task

MAX_TEXT = 100_000
SAME_COMPACTION_SECONDS = 120
MAX_KEPT = 50  # For each list: compactions, running commands and launches.
SUB_AGENT_TOOLS = ("Agent", "Task")


@dataclass(frozen=True)
class HookContext:
    """A hook, with the session or sub-agent that it reports on."""

    hook: Hook
    tree: Tree
    session: Session
    record: AgentRecord

    def set_status(self, value: str, task: str | None, error: Json | None = None) -> None:
        status.report(self.tree, self.session, value, task, error)

    def store(self, type_: str, data: Json, outcome: CallOutcome | None = None) -> None:
        item = transcript.add(
            self.tree,
            self.session,
            type_,
            data,
            response_id=backfill.HOOK_RESPONSE_ID,
            outcome=outcome,
        )
        typed = data.get("role") == "user"
        event = events.InputConsumed if typed else events.OutputItemDone
        self.tree.emit(self.session, event(item))


def _set_running(context: HookContext) -> None:
    context.set_status(Status.RUNNING, Task.IN_PROGRESS)


def _on_start(context: HookContext) -> None:
    write(context.record, briefed_on="")
    if context.hook.is_compaction:
        _mark_compaction(context)
    else:
        _set_idle_or_waiting(context, context.session.task_status)


def _on_prompt(context: HookContext) -> None:
    text, by_user = cut(context.hook.prompt, MAX_TEXT), context.hook.by_user
    if text.strip():
        context.store(
            "message", content.user_message(text, **({} if by_user else {"is_meta": True}))
        )
    if by_user:
        sessions.set_default_title(context.tree, context.session, content.user_message(text))
    _set_running(context)


def _before_tool(context: HookContext) -> None:
    hook, record, given = context.hook, context.record, context.hook.tool_input
    what = given.get("command") or given.get("description") or given.get("file_path") or ""
    command = {
        "tool": hook.tool_name,
        "what": cut(str(what), 200),
        "at": wire.seconds(context.tree.now),
    }
    commands = [*record.commands.items(), (hook.tool_use_id, command)]
    write(record, commands=dict(commands[-MAX_KEPT:]), asking=hook.tool_name == "AskUserQuestion")
    if hook.tool_name in SUB_AGENT_TOOLS:
        main = record.dispatcher or record
        launch = {
            "kind": given.get("subagent_type") or "general-purpose",
            "task": command["what"],
            "model": str(given.get("model") or hook.model or "")[:200],
        }
        write(main, launches=[*main.launches, launch][-MAX_KEPT:])
    elif hook.tool_name == "SendMessage":
        for member in subagents.find_by_name(context.tree.root, str(given.get("to")))[:1]:
            label = {subagents.INSTRUCTION_LABEL: str(given.get("message", ""))[:4000]}
            context.tree.change(context.tree.adopt(member), labels=member.labels | label)
    _set_running(context)


def _after_tool(context: HookContext) -> None:
    hook = context.hook
    context.record.commands.pop(hook.tool_use_id, None)
    write(context.record, commands=context.record.commands)
    output = f"Error: {hook.error}" if hook.error else hook.tool_response
    output = output if isinstance(output, str) else to_json(output)
    call = {"name": hook.tool_name, "arguments": to_json(hook.tool_input), "model": "claude"}
    call_id = {"call_id": hook.tool_use_id}
    context.store("function_call", call | call_id)
    context.store(
        "function_call_output", {"output": cut(output, MAX_TEXT)} | call_id, hook.call_outcome
    )
    _set_running(context)


def _on_permission_request(context: HookContext) -> None:
    write(context.record, asking=True)


def _mark_compaction(context: HookContext) -> None:
    record, now = context.record, wire.seconds(context.tree.now)
    recent = record.compactions and now - record.compactions[-1] <= SAME_COMPACTION_SECONDS
    if not record.compacting and not recent:
        write(record, compactions=[*record.compactions, now][-MAX_KEPT:])


def _before_compaction(context: HookContext) -> None:
    _mark_compaction(context)
    write(context.record, compacting=True)


def _after_compaction(context: HookContext) -> None:
    _mark_compaction(context)
    last = context.session.items.order_by("seq").last()
    if last and last.type != "compaction":
        summary = cut(context.hook.compact_summary or "", MAX_TEXT)
        context.store("compaction", {"summary": summary, "last_item_id": last.id, "token_count": 0})
    write(context.record, compacting=False)


def _on_stop(context: HookContext) -> None:
    if context.session.status == Status.RUNNING and (text := context.hook.last_assistant_message):
        context.store("message", content.assistant_message(cut(text, MAX_TEXT), "claude"))


def _on_failure(context: HookContext) -> None:
    hook = context.hook
    text = hook.last_assistant_message or hook.error_details or hook.error or "The turn failed."
    error = {"code": cut(str(hook.error or "llm_error"), 100), "message": cut(str(text), 4000)}
    context.store("error", {"source": "llm", **error})
    write(context.record, commands={})
    context.set_status(Status.FAILED, Task.FAILED, error)


def finish(context: HookContext) -> None:
    """Ends the turn, after a `Stop` or `SubagentStop` hook found no waiting messages."""
    _set_idle_or_waiting(context, Task.COMPLETED)
    if context.session.parent_id:
        subagents.announce(context.tree, context.session, subagents.RETURNED)
        main = context.tree.root
        if main.status == Status.WAITING and not _has_busy_sub_agents(context.tree, main):
            status.report(context.tree, main, Status.IDLE, Task.COMPLETED)


def _set_idle_or_waiting(context: HookContext, task: str | None) -> None:
    write(context.record, commands={})
    if _has_busy_sub_agents(context.tree, context.session):
        context.set_status(Status.WAITING, Task.IN_PROGRESS)
    else:
        context.set_status(Status.IDLE, task)


def _has_busy_sub_agents(tree: Tree, session: Session) -> bool:
    return any(member.busy for member in tree.subtree(session)[1:])


def match_launch(context: HookContext) -> None:
    """Matches a new sub-agent with the call that launched it by type, since no id links them."""
    main = context.record.dispatcher
    assert main
    for index, launch in enumerate(main.launches):
        if launch["kind"] == context.hook.agent_type:
            write(main, launches=main.launches[:index] + main.launches[index + 1 :])
            write(context.record, task=launch["task"])
            context.tree.change(context.session, model_override=launch["model"] or None)
            break
    subagents.announce(context.tree, context.session, subagents.DISPATCHED)


HANDLERS: dict[str, Callable[[HookContext], None]] = {
    "SessionStart": _on_start,
    "UserPromptSubmit": _on_prompt,
    "PreToolUse": _before_tool,
    "PermissionRequest": _on_permission_request,
    "PostToolUse": _after_tool,
    "PostToolUseFailure": _after_tool,
    "PreCompact": _before_compaction,
    "PostCompact": _after_compaction,
    "SubagentStart": _set_running,
    "SubagentStop": _on_stop,
    "Stop": _on_stop,
    "StopFailure": _on_failure,
}

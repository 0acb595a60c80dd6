"""What each of Claude Code's hooks changes in its session and its agent record."""

from collections.abc import Callable
from dataclasses import dataclass

from omnigent.core.text import Json, cut, to_json
from sessions_app import content, wire
from sessions_app.coordination import crew
from sessions_app.coordination.claude.payloads import Hook
from sessions_app.lifecycle import backfill, messages, scheduling, transcript
from sessions_app.lifecycle.tree import Tree, write
from sessions_app.models import AgentRecord, Session

Status, Task = Session.Status, Session.Task

MAX_TEXT = 100_000
SAME_COMPACTION_SECONDS = 120
KEPT = 50  # Of compaction marks, running commands and launches.
LAUNCHERS = ("Agent", "Task")


@dataclass(frozen=True)
class Heard:
    """A hook, with the session or sub-agent that it is about."""

    hook: Hook
    tree: Tree
    session: Session
    record: AgentRecord

    def set_status(self, status: str, task: str | None, error: Json | None = None) -> None:
        scheduling.set_status(self.tree, self.session, status, task, error)

    def store(self, type_: str, data: Json) -> None:
        item = transcript.add(self.tree, self.session, type_, data, response_id=backfill.REPORTED)
        typed = data.get("role") == "user"
        event = "session.input.consumed" if typed else transcript.ITEM_DONE
        self.tree.emit(self.session, event, item)


def _working(heard: Heard) -> None:
    heard.set_status(Status.RUNNING, Task.IN_PROGRESS)


def _started(heard: Heard) -> None:
    write(heard.record, briefed_on="")
    if heard.hook.of_compaction:
        _mark_compaction(heard)
    else:
        _rest(heard, heard.session.task_status)


def _prompted(heard: Heard) -> None:
    text, by_user = cut(heard.hook.prompt, MAX_TEXT), heard.hook.by_user
    if text.strip():
        heard.store("message", content.user_message(text, **({} if by_user else {"is_meta": True})))
    if by_user:
        messages.entitle(heard.tree, heard.session, content.user_message(text))
    _working(heard)


def _calling(heard: Heard) -> None:
    hook, record, given = heard.hook, heard.record, heard.hook.tool_input
    what = given.get("command") or given.get("description") or given.get("file_path") or ""
    command = {
        "tool": hook.tool_name,
        "what": cut(str(what), 200),
        "at": wire.seconds(heard.tree.now),
    }
    commands = [*record.commands.items(), (hook.tool_use_id, command)]
    write(record, commands=dict(commands[-KEPT:]), asking=hook.tool_name == "AskUserQuestion")
    if hook.tool_name in LAUNCHERS:
        main = record.dispatcher or record
        launch = {
            "kind": given.get("subagent_type") or "general-purpose",
            "task": command["what"],
            "model": str(given.get("model") or hook.model or "")[:200],
        }
        write(main, launches=[*main.launches, launch][-KEPT:])
    elif hook.tool_name == "SendMessage":
        for member in crew.named(heard.tree.root, str(given.get("to")))[:1]:
            said = {crew.INSTRUCTION_LABEL: str(given.get("message", ""))[:4000]}
            heard.tree.change(heard.tree.adopt(member), labels=member.labels | said)
    _working(heard)


def _called(heard: Heard) -> None:
    hook = heard.hook
    heard.record.commands.pop(hook.tool_use_id, None)
    write(heard.record, commands=heard.record.commands)
    output = f"Error: {hook.error}" if hook.error else hook.tool_response
    output = output if isinstance(output, str) else to_json(output)
    call = {"name": hook.tool_name, "arguments": to_json(hook.tool_input), "model": "claude"}
    call_id = {"call_id": hook.tool_use_id}
    heard.store("function_call", call | call_id)
    heard.store("function_call_output", {"output": cut(output, MAX_TEXT)} | call_id)
    _working(heard)


def _asking(heard: Heard) -> None:
    write(heard.record, asking=True)


def _mark_compaction(heard: Heard) -> None:
    record, now = heard.record, wire.seconds(heard.tree.now)
    recent = record.compactions and now - record.compactions[-1] <= SAME_COMPACTION_SECONDS
    if not record.compacting and not recent:
        write(record, compactions=[*record.compactions, now][-KEPT:])


def _compacting(heard: Heard) -> None:
    _mark_compaction(heard)
    write(heard.record, compacting=True)


def _compacted(heard: Heard) -> None:
    _mark_compaction(heard)
    last = heard.session.items.order_by("seq").last()
    if last and last.type != "compaction":
        summary = cut(heard.hook.compact_summary or "", MAX_TEXT)
        heard.store("compaction", {"summary": summary, "last_item_id": last.id, "token_count": 0})
    write(heard.record, compacting=False)


def _answered(heard: Heard) -> None:
    if heard.session.status == Status.RUNNING and (text := heard.hook.last_assistant_message):
        heard.store("message", content.assistant_message(cut(text, MAX_TEXT), "claude"))


def _failed(heard: Heard) -> None:
    hook = heard.hook
    said = hook.last_assistant_message or hook.error_details or hook.error or "The turn failed."
    error = {"code": cut(str(hook.error or "llm_error"), 100), "message": cut(str(said), 4000)}
    heard.store("error", {"source": "llm", **error})
    write(heard.record, commands={})
    heard.set_status(Status.FAILED, Task.FAILED, error)


def finish(heard: Heard) -> None:
    """Its turn is over: the answer to its `Stop` or `SubagentStop` gave it nothing more to do."""
    _rest(heard, Task.COMPLETED)
    if heard.session.parent_id:
        crew.announce(heard.tree, heard.session, crew.RETURNED)
        main = heard.tree.root
        if main.status == Status.WAITING and not _crew_at_work(heard.tree, main):
            scheduling.set_status(heard.tree, main, Status.IDLE, Task.COMPLETED)


def _rest(heard: Heard, task: str | None) -> None:
    write(heard.record, commands={})
    if _crew_at_work(heard.tree, heard.session):
        heard.set_status(Status.WAITING, Task.IN_PROGRESS)
    else:
        heard.set_status(Status.IDLE, task)


def _crew_at_work(tree: Tree, session: Session) -> bool:
    return any(member.busy for member in tree.subtree(session)[1:])


def launched(heard: Heard) -> None:
    """Match a new sub-agent with the call that asked for it. No id links the two."""
    main = heard.record.dispatcher
    assert main
    for index, launch in enumerate(main.launches):
        if launch["kind"] == heard.hook.agent_type:
            write(main, launches=main.launches[:index] + main.launches[index + 1 :])
            write(heard.record, task=launch["task"])
            heard.tree.change(heard.session, model_override=launch["model"] or None)
            break
    crew.announce(heard.tree, heard.session, crew.DISPATCHED)


HANDLERS: dict[str, Callable[[Heard], None]] = {
    "SessionStart": _started,
    "UserPromptSubmit": _prompted,
    "PreToolUse": _calling,
    "PermissionRequest": _asking,
    "PostToolUse": _called,
    "PostToolUseFailure": _called,
    "PreCompact": _compacting,
    "PostCompact": _compacted,
    "SubagentStart": _working,
    "SubagentStop": _answered,
    "Stop": _answered,
    "StopFailure": _failed,
}

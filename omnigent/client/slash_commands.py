"""What a line that is typed in the chat means: a command, an answer or a message."""

import re
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from omnigent.client import choosing, reading, saving, sessions
from omnigent.client.controller import Controller
from omnigent.client.conversation import is_spoken
from omnigent.client.elicitations import Elicitation
from omnigent.client.team import total_tokens
from omnigent.core.errors import Invalid
from omnigent.core.text import clean

Action = Callable[[Controller, str], None]

CLEAR_SCREEN = "clear"  # A style that `screen.say` knows.
KEYS = """\
Enter sends, and Alt-Enter starts a new line. A message steers a lead that is at work.
Ctrl-C interrupts the lead, and then stops its sub-agents. Ctrl-D leaves."""
_COMMAND = re.compile(r"/([\w-]*)(?:\s+(.*))?", re.DOTALL)  # Not a path, such as /etc/hosts.


class SlashCommand(NamedTuple):
    argument: str
    action: Action


COMMANDS: dict[str, SlashCommand] = {}


def submit(chat: Controller, line: str, asked: Elicitation | None) -> None:
    """`asked` is the request that was on the screen when the line was entered."""
    line = clean(line).strip()
    if found := _COMMAND.fullmatch(line):
        name, argument = found[1], found[2] or ""
        if known := COMMANDS.get({"exit": "quit", "": "help"}.get(name.lower(), name.lower())):
            known.action(chat, argument)
        else:
            _use_skill(chat, name, argument)
    elif line and asked:
        chat.answer(asked, line)
    elif line:
        chat.send(line)


def _skills(chat: Controller) -> dict[str, str]:
    agent = chat.server.call("GET", f"{chat.conversation.path}/agent")
    return {skill["name"]: skill["description"] for skill in agent["skills"]}


def _use_skill(chat: Controller, name: str, arguments: str) -> None:
    if name not in _skills(chat):
        raise Invalid(f"There is no command or skill /{name}. /help lists them.")
    chat.ask_for("slash_command", data={"name": name, "arguments": arguments})


def command(name: str, argument: str = "") -> Callable[[Action], Action]:
    """Register a command. `/help` shows its docstring."""

    def register(action: Action) -> Action:
        COMMANDS[name] = SlashCommand(argument, action)
        return action

    return register


@command("model", "[NAME]")
def _model(chat: Controller, name: str) -> None:
    """Show or set the lead's model. `default` restores the agent's own"""
    if name:
        chat.server.call("PATCH", chat.conversation.path, json={"model_override": name})
    session = chat.conversation.snapshot()
    chat.say(f"Model: {session['model_override'] or session['llm_model'] or 'default'}", "")


@command("effort", "[LEVEL]")
def _effort(chat: Controller, level: str) -> None:
    """Show or set the reasoning effort, such as low, high or default"""
    if level:
        chat.server.call("PATCH", chat.conversation.path, json={"reasoning_effort": level.lower()})
    chat.say(f"Effort: {chat.conversation.snapshot()['reasoning_effort'] or 'default'}", "")


@command("new", "[AGENT]")
def _new(chat: Controller, name: str) -> None:
    """Start a new session, in the same workspace folder"""
    session = chat.conversation.snapshot()
    agent = choosing.find_agent(chat.server, name) if name else {"id": session["agent_id"]}
    project = choosing.project_workspace(chat.server, agent)
    chat.start(agent["id"], workspace=project.get("workspace", session["workspace"]))


@command("clear")
def _clear(chat: Controller, _: str) -> None:
    """Clear the screen, and start a new session"""
    chat.say("", CLEAR_SCREEN)
    _new(chat, "")


@command("switch", "[ID]")
def _switch(chat: Controller, session_id: str) -> None:
    """List your latest sessions, or go to one"""
    if session_id:
        chat.join(session_id)
    else:
        chat.say(sessions.table(sessions.latest(chat.server, 15)), "")


@command("fork", "[TITLE]")
def _fork(chat: Controller, title: str) -> None:
    """Go on in a copy of this session"""
    path = f"{chat.conversation.path}/fork"
    chat.join(chat.server.call("POST", path, json={"title": title or None})["id"])


@command("patch", "FILE")
def _patch(chat: Controller, name: str) -> None:
    """Save the team's change to its workspace, for `git apply`"""
    if not name:
        raise Invalid("/patch takes a file's name, such as /patch fix.patch.")
    saving.require_new(path := Path(name).expanduser())
    chat.say(saving.save_patch(chat.server, chat.conversation.id, path), "")


@command("history", "[N]")
def _history(chat: Controller, count: str) -> None:
    """Show all messages, or the last N"""
    if not re.fullmatch(r"\d{0,9}", count):
        raise Invalid("/history takes a number, such as /history 10.")
    items = chat.server.rows(f"{chat.conversation.path}/items", order="desc")
    messages = list(islice(filter(is_spoken, items), int(count) if count else None))
    for item in reversed(messages):
        chat.conversation.show(item)
    if not messages:
        chat.say("There are no messages yet.", "")


@command("context")
def _context(chat: Controller, _: str) -> None:
    """Show how full the lead's context is, and what the team has spent"""
    session = chat.conversation.snapshot()
    used, window = session["last_total_tokens"] or 0, session["context_window"]
    share = f" of {window:,} ({used / window:.0%})" if window else ""
    cost = "" if session["total_cost_usd"] is None else f", ${session['total_cost_usd']:.4f}"
    spent = total_tokens(session["usage_by_model"])
    chat.say(f"Context: {used:,} tokens{share}. Spent: {spent:,} tokens{cost}.", "")


@command("compact")
def _compact(chat: Controller, _: str) -> None:
    """Summarise the older history for the model"""
    chat.ask_for("compact")


@command("retry")
def _retry(chat: Controller, _: str) -> None:
    """Resume after a failure"""
    chat.ask_for("retry")


@command("cancel")
def _cancel(chat: Controller, _: str) -> None:
    """Stop the whole team"""
    chat.conversation.post("stop_session")
    if not chat.conversation.is_busy:
        chat.say("Stopped.", "")


@command("decline")
def _decline(chat: Controller, _: str) -> None:
    """Refuse to answer the open question"""
    if chat.conversation.asked is None:
        raise Invalid("Nothing waits for your answer.")
    chat.conversation.resolve(chat.conversation.asked, {"action": "decline"})


def _path(text: str) -> Path:
    """A terminal puts quotes around a file that is dropped on it."""
    try:
        return Path(text.strip("'\"")).expanduser()
    except RuntimeError:
        raise Invalid(f"{text}: no such home folder.") from None


@command("file", "PATH")
def _file(chat: Controller, name: str) -> None:
    """Attach a file to your next message"""
    if not name:
        raise Invalid("Name the file, as in /file notes.md.")
    file = reading.upload(chat.server, chat.conversation.id, _path(name), "/file")
    chat.attachments.append({"type": "input_file", "file_id": file["id"], "filename": file["name"]})
    chat.say(f"{file['name']} will go with your next message.", "")


@command("save", "[DIR]")
def _save(chat: Controller, name: str) -> None:
    """Save the files that the team has handed back"""
    conversation, folder = chat.conversation, _path(name)
    stored = list(chat.server.rows(f"{conversation.path}/resources/files", order="asc"))
    for run in chat.server.rows("/v1/runs", session_id=conversation.id):
        stored += run["files"]
    files = {file["id"]: file for file in stored if file["metadata"]["produced"]}
    if not (files := conversation.files | files):
        raise Invalid("The team has handed back no files.")
    saving.make_folder(folder)
    for file in files.values():
        chat.say(f"Saved {saving.save(chat.server, file, folder)}", "")


@command("help")
def _help(chat: Controller, _: str) -> None:
    """List the commands, and the agent's skills"""
    rows = {f"{name} {each.argument}": each.action.__doc__ for name, each in COMMANDS.items()}
    lines = (f"/{usage:15} {text}" for usage, text in (rows | _skills(chat)).items())
    chat.say("\n".join([*lines, "", KEYS]), "")


@command("quit")
def _quit(chat: Controller, _: str) -> None:
    """Leave. The session stays"""
    chat.is_done = True

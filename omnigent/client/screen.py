"""The chat's input and output: a live prompt on a terminal, and plain lines elsewhere."""

import sys
import threading
from collections import deque
from contextlib import suppress
from functools import partial

from prompt_toolkit.application import Application
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import FormattedTextControl, HSplit, Layout, Window
from prompt_toolkit.patch_stdout import StdoutProxy
from prompt_toolkit.widgets import TextArea
from rich.cells import chop_cells
from rich.console import Console

from omnigent.client import slash_commands
from omnigent.client.controller import Controller
from omnigent.client.display import printable
from omnigent.client.elicitations import Elicitation
from omnigent.client.team import STYLES
from omnigent.core.errors import Refusal

TEAM_ROWS = 8

_console = Console(highlight=False)


def say(text: str, style: str) -> None:
    """Everything that the chat prints goes through here."""
    if style == slash_commands.CLEAR_SCREEN:
        _console.clear()
    else:
        _console.out(printable(text), style=style or None)


def interact(chat: Controller, *, is_guest: bool) -> None:
    """Run the chat until the user leaves. A guest has joined work that is not its to end."""
    if sys.stdin.isatty() and sys.stdout.isatty():
        _Prompt(chat).run()
    else:
        _read_lines(chat, is_guest)
    if chat.failure:
        raise chat.failure


def _prompt_text(asked: Elicitation | None) -> str:
    if asked is None:
        return "> "
    return "Answer: " if asked.is_question else "Approve? [y/n] "


def _submit(chat: Controller, line: str, asked: Elicitation | None) -> None:
    say(_prompt_text(asked) + line, "bold")
    slash_commands.submit(chat, line, asked)


def _read_stdin(chat: Controller, lines: deque[str | None]) -> None:
    # Its own file object, because Python cannot exit while a thread holds the lock of stdin's.
    with open(0, encoding="utf-8-sig", errors="replace", closefd=False) as stdin:
        for line in filter(None, map(str.strip, stdin)):
            chat.inbox.put(partial(lines.append, line))
    chat.inbox.put(partial(lines.append, None))


def _read_lines(chat: Controller, is_guest: bool) -> None:
    """Take each line of stdin when the team has finished or has a question."""
    lines: deque[str | None] = deque()
    threading.Thread(target=_read_stdin, args=[chat, lines], daemon=True).start()
    try:
        while not chat.is_done:
            now = chat.conversation
            if lines and (now.asked or not now.is_busy) and chat.inbox.empty():
                if line := lines[0]:
                    lines.popleft()
                    chat.inbox.put(partial(_submit, chat, line, now.asked))
                elif not (is_guest and now.is_busy):
                    break
            chat.step()
    except KeyboardInterrupt:
        if not is_guest:
            chat.conversation.post("stop_session")
            chat.conversation.is_busy = False
        raise
    outcome = chat.conversation.team.root.outcome
    if not chat.is_done and chat.conversation.is_busy:
        raise Refusal("The input ended while the team waits for an answer.")
    if not chat.failure and (chat.was_refused or outcome not in (None, "completed")):
        raise Refusal("A line was refused." if chat.was_refused else f"The outcome is {outcome}.")


class _Prompt:
    """The bottom of the screen. The transcript scrolls above it, as ordinary output."""

    def __init__(self, chat: Controller) -> None:
        self.chat = chat
        self._may_leave = False  # The last Ctrl-C had nothing to interrupt.
        self._input = TextArea(
            prompt=lambda: _prompt_text(chat.conversation.asked),
            history=InMemoryHistory(),
            completer=WordCompleter(
                [f"/{name}" for name in slash_commands.COMMANDS], sentence=True
            ),
            complete_while_typing=False,
            dont_extend_height=True,
        )
        keys = KeyBindings()
        keys.add("enter")(self._enter)
        keys.add("escape", "enter")(lambda event: event.current_buffer.newline(copy_margin=False))
        keys.add("c-c")(self._control_c)
        keys.add("c-d")(self._control_d)
        live = Window(FormattedTextControl(self._live), dont_extend_height=True)
        self._app: Application[None] = Application(
            Layout(HSplit([live, self._input]), self._input),
            key_bindings=keys,
            erase_when_done=True,
            min_redraw_interval=0.03,
            refresh_interval=0.5,
        )

    def run(self) -> None:
        worker = threading.Thread(target=self._work, daemon=True)
        with StdoutProxy(sleep_between_writes=0.03, raw=True) as above_the_prompt:
            _console.file = above_the_prompt  # type: ignore[assignment]
            try:
                with suppress(EOFError):  # The terminal is gone.
                    self._app.run(pre_run=worker.start)
                # Lines that were entered just before leaving are still sent.
                self.chat.inbox.put(partial(slash_commands.submit, self.chat, "/quit", None))
                worker.join(3)
            finally:
                _console.file = sys.stdout

    def _work(self) -> None:
        """Requests are made here, so that a slow server cannot freeze the keyboard."""
        try:
            while not self.chat.is_done:
                self.chat.step()
                self._app.invalidate()
        finally:
            if loop := self._app.loop:
                with suppress(RuntimeError):  # It has just been closed.
                    loop.call_soon_threadsafe(self._exit)

    def _exit(self) -> None:
        if self._app.future and not self._app.future.done():
            self._app.exit()

    def _enter(self, event: KeyPressEvent) -> None:
        self._may_leave = False
        if line := self._input.text.strip():
            self.chat.inbox.put(partial(_submit, self.chat, line, self.chat.conversation.asked))
        event.current_buffer.reset(append_to_history=bool(line))

    def _control_c(self, event: KeyPressEvent) -> None:
        now = self.chat.conversation
        if now.is_busy and now.may_write and now.is_connected:
            self._may_leave = False
            self.chat.inbox.put(self.chat.interrupt)
        elif self._input.text:
            event.current_buffer.reset()
        elif self._may_leave:
            self._exit()
        else:
            self._may_leave = True
            say("Press Ctrl-C again to leave.", "dim")

    def _control_d(self, event: KeyPressEvent) -> None:
        if self._input.text:
            event.current_buffer.delete()
        else:
            self._exit()

    def _live(self) -> StyleAndTextTuples:
        """The end of the answer that is being written, and the team."""
        now, (height, width) = self.chat.conversation, self._app.output.get_size()
        rows = [] if now.is_connected else [("ansiyellow", "Reconnecting. Ctrl-D leaves.")]
        if now.is_busy and now.is_connected:
            members = list(now.team.rows())
            shown = (
                members if len(members) <= TEAM_ROWS else [m for m in members if not m[1].outcome]
            )
            for branch, member in shown[:TEAM_ROWS]:
                colour = STYLES.get(member.state, "brightblack").split()[-1]
                rows.append((f"ansi{colour}", f"{branch}{member}"))
            if hidden := len(members) - len(rows):
                rows.append(("ansibrightblack", f"and {hidden} more"))
        tail = now.draft[-height * width :].expandtabs().splitlines()
        draft = [part for line in tail for part in chop_cells(line, max(width, 2)) or [""]]
        rows[:0] = [("", part) for part in draft[-max(height - len(rows) - 4, 1) :]]
        return [(style, f"\n{text}" if index else text) for index, (style, text) in enumerate(rows)]

"""Our commands on a machine that has nothing but the server's address, and in a real terminal."""

import json
import os
import select
import subprocess
import sys
import termios
from contextlib import suppress

import pyte

from tests.support.processes import ROOT
from tests.support.servers import plain_environment
from tests.support.waiting import until

ROWS, COLUMNS = 60, 120
ENTER, CTRL_C, CTRL_D = "\r", "\x03", "\x04"


class Laptop:
    """An empty home folder, in which commands run."""

    def __init__(self, home, url, token=""):
        self.home, self.terminals = home, []
        self.env = {k: v for k, v in plain_environment().items() if not k.startswith("XDG_")}
        self.env |= {"HOME": str(home), "OMNIGENT_URL": url, "OMNIGENT_TOKEN": token}

    def save(self, agent):
        (self.home / "agent.yaml").write_text(json.dumps(agent.file))
        return "agent.yaml"

    def _command(self, arguments):
        return [sys.executable, str(ROOT / "manage.py"), *map(str, arguments)]

    def run(self, *arguments, stdin="", env=None):
        options = {"input": stdin, "capture_output": True, "text": True, "timeout": 120}
        env = self.env | (env or {})
        return subprocess.run(self._command(arguments), env=env, cwd=self.home, **options)

    def open(self, *arguments, env=None):
        env = self.env | {"TERM": "xterm"} | (env or {})
        self.terminals.append(Terminal(self._command(arguments), env, self.home))
        return self.terminals[-1]

    def close(self):
        for terminal in self.terminals:
            terminal.close()


class Terminal:
    """A program in a pseudo-terminal, with an emulator that draws its screen."""

    def __init__(self, command, env, cwd):
        self._keyboard, device = os.openpty()
        termios.tcsetwinsize(device, (ROWS, COLUMNS))
        self.screen = pyte.Screen(COLUMNS, ROWS)
        self.screen.write_process_input = self.type  # It answers "where is the cursor?".
        self._stream = pyte.ByteStream(self.screen)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), device)
        self.popen = subprocess.Popen(command, env=env, cwd=cwd, start_new_session=True, **streams)
        os.close(device)

    @property
    def text(self):
        with suppress(OSError):  # The program has ended.
            while select.select([self._keyboard], [], [], 0)[0]:
                if not (data := os.read(self._keyboard, 1 << 16)):
                    break
                self._stream.feed(data)
        return "\n".join(map(str.rstrip, self.screen.display)).rstrip()

    def type(self, keys):
        os.write(self._keyboard, keys.encode())

    def shows(self, text):
        until(lambda: text in self.text, lambda: f"{text!r} in:\n{self.text}")

    def prompts(self, prompt=">"):
        """Wait until the last line is this prompt."""
        until(lambda: self.text.endswith(f"\n{prompt}"), lambda: f"{prompt!r} in:\n{self.text}")

    def enter(self, line, prompt=">"):
        self.prompts(prompt)
        self.type(line + ENTER)

    def exit_status(self):
        until(lambda: (self.text, self.popen.poll())[1] is not None, lambda: self.text)
        return self.popen.returncode

    def close(self):
        self.popen.kill()
        self.popen.wait()
        os.close(self._keyboard)

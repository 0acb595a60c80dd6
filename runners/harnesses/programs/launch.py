"""One run of a program: its process, its sandbox, and the sockets that lead out of that."""

import logging
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue

from files.workspace import sandbox
from files.workspace.access import Workspace
from files.workspace.process import NO_SANDBOX, Command
from omnigent.core.abort import Abort, Aborted
from omnigent.core.errors import Refusal
from omnigent.core.text import cut
from runners.harnesses.base import ModelError, Request
from runners.harnesses.programs.events import Ended, Event
from runners.harnesses.programs.gateway import Gateway
from runners.harnesses.programs.memory import Memory
from sessions_app.spend import Spend

log = logging.getLogger(__name__)

SHIM = Path(__file__).resolve().with_name("shim.py")
PYTHON = str(Path(sys.executable).resolve())
SAVE_SECONDS = 1
EXIT_SECONDS = 3

# Takes the program through one turn, posting its events. It runs in a thread of its own.
Driver = Callable[["Launch"], Spend | None]


class Launch:
    def __init__(self, driver: Driver, request: Request, workspace: Workspace) -> None:
        self.request, self.workspace = request, workspace
        self.memory = Memory(workspace.state, request)
        self.events: SimpleQueue[Event] = SimpleQueue()
        self.post = self.events.put
        self.stopped = Abort()
        self.complaints: deque[str] = deque(maxlen=10)  # The program's last lines on stderr.
        self.home = workspace.state / f"{request.executor.harness}-home"
        self.gateway = Gateway(request, self.post, self.stopped)
        self.token = self.gateway.token
        self._folder = Path(tempfile.mkdtemp(prefix="omnigent-")).resolve()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._port = self._listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}"
        # A sandbox dies with the thread that started it, so that thread lasts for the whole run.
        self._thread = threading.Thread(target=self._run, args=[driver], daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """End the program and all that it started."""
        self._signal(signal.SIGTERM)
        self.stopped.trigger()
        self._thread.join(EXIT_SECONDS)
        self._signal(signal.SIGKILL)

    def command(
        self, argv: Sequence[str], env: Mapping[str, str], installed: Sequence[Path]
    ) -> Command:
        """How to start the program, which gets no network beyond the gateway unless allowed."""
        workspace = self.workspace
        if workspace.sandboxed and not workspace.network:
            argv = [*self.shim("listen", self.door("gateway", self._adopt), str(self._port)), *argv]
        ours = {"HOME": str(self.home), "NO_PROXY": "127.0.0.1", **env}
        command = sandbox.command(
            workspace,
            argv,
            env={name: value for name, value in ours.items() if name not in workspace.passthrough},
            readable=[*installed, Path(sys.base_prefix), SHIM, self._folder],
            writable=[self.home],
        )
        isolate = self.shim("isolate", str(self._folder / "pid"), " ".join(command.env))
        return Command([*isolate, *command.argv], command.env, command.cwd)

    def script(self, command: Command) -> Path:
        """An executable that runs `command` with further arguments, for an SDK to start."""
        path = self._folder / "start"
        path.write_text(f'#!/bin/sh\nexec {shlex.join(command.argv)} "$@"\n')
        path.chmod(0o700)
        return path

    @contextmanager
    def process(self, command: Command) -> Iterator[subprocess.Popen[bytes]]:
        """Run `command` with pipes. After the block it has a moment to save its state and exit."""
        pipe = subprocess.PIPE
        process = subprocess.Popen(
            command.argv, env=command.env, cwd=command.cwd, stdin=pipe, stdout=pipe, stderr=pipe
        )
        listening = threading.Thread(target=self._hear_complaints, args=[process], daemon=True)
        listening.start()
        with suppress(BrokenPipeError), process, self.stopped.by(process.terminate):
            try:
                yield process
            finally:
                with suppress(OSError, subprocess.TimeoutExpired):
                    process.stdin.close()  # type: ignore[union-attr]
                    process.wait(SAVE_SECONDS)
                self._signal(signal.SIGKILL)
                listening.join(EXIT_SECONDS)

    def shim(self, *args: str) -> list[str]:
        return [PYTHON, "-IS", str(SHIM), *args]

    def door(self, name: str, serve: Callable[[socket.socket], None]) -> str:
        """The path of a new socket that the sandbox can reach. `serve` gets each connection."""
        listener = socket.create_server(str(self._folder / name), family=socket.AF_UNIX)
        self._in_thread(listener, self._accept, serve)
        return str(self._folder / name)

    def _run(self, driver: Driver) -> None:
        self._in_thread(self._listener, self._accept, self.gateway.serve)
        try:
            self.home.mkdir(exist_ok=True)
            ended = Ended(spend=driver(self))
        except ModelError as error:
            ended = Ended(error)
        except (Exception, Aborted) as error:
            log.debug("A program ended early", exc_info=True)
            ended = Ended(self._crash(error))
        self._signal(signal.SIGKILL)
        self.stopped.trigger()
        shutil.rmtree(self._folder, ignore_errors=True)
        self.post(ended)

    def _crash(self, error: BaseException) -> ModelError:
        if isinstance(error, Refusal):
            return ModelError("harness_not_configured", error.message)
        said = " ".join(self.complaints)
        advice = f" {NO_SANDBOX}." if said.startswith("bwrap: ") else ""
        name = self.request.executor.harness
        return ModelError(
            "harness_failed", f"{name} failed: {cut(f'{error} {said}', 2000)}{advice}"
        )

    def _hear_complaints(self, process: subprocess.Popen[bytes]) -> None:
        with suppress(ValueError):
            for line in process.stderr or ():
                self.complaints.append(line.decode(errors="replace").strip())

    def _signal(self, number: int) -> None:
        with suppress(OSError, ValueError):
            os.killpg(int((self._folder / "pid").read_text()), number)

    def _adopt(self, connection: socket.socket) -> None:
        for descriptor in socket.recv_fds(connection, 1, 1)[1]:
            self._in_thread(socket.socket(fileno=descriptor), self._accept, self.gateway.serve)

    def _accept(self, listener: socket.socket, serve: Callable[[socket.socket], None]) -> None:
        while True:
            self._in_thread(listener.accept()[0], serve)

    def _in_thread(self, held: socket.socket, work: Callable[..., None], *args: object) -> None:
        """Work on a socket until either side is done, or the run is."""

        def shut() -> None:
            with suppress(OSError):
                held.shutdown(socket.SHUT_RDWR)

        def run() -> None:
            with held, suppress(OSError, Aborted), self.stopped.by(shut):
                work(held, *args)

        threading.Thread(target=run, daemon=True).start()

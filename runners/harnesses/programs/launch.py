"""One run of a program: its process, its sandbox, and the sockets that lead out of the sandbox."""

import logging
import os
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue

from files.workspace import sandbox
from files.workspace.access import Workspace
from files.workspace.process import Command, sandbox_advice
from omnigent.core.abort import Abort, Aborted
from omnigent.core.errors import Refusal
from omnigent.core.sockets import SocketThreads
from omnigent.core.text import cut
from runners.harnesses.base import ModelError, Request
from runners.harnesses.programs.conversation import SavedConversation
from runners.harnesses.programs.events import Event, Exited
from runners.harnesses.programs.gateway import Gateway
from sessions_app.models.usage import TokenUsage

log = logging.getLogger(__name__)

SAVE_SECONDS = 1
EXIT_SECONDS = 3

# Runs the program for one turn and posts its events. It runs in a thread of its own.
Driver = Callable[["Launch"], TokenUsage | None]


class Launch:
    def __init__(self, driver: Driver, request: Request, workspace: Workspace) -> None:
        self.request, self.workspace = request, workspace
        self.saved = SavedConversation(workspace.state, request)
        self.events: SimpleQueue[Event] = SimpleQueue()
        self.post = self.events.put
        self.stopped = Abort()
        self.stderr_tail: deque[str] = deque(maxlen=10)
        self.home = workspace.state / f"{request.executor.harness}-home"
        self.gateway = Gateway(request, self.post, self.stopped)
        self.token = self.gateway.token
        self.may_bypass_gateway = False  # Set by a driver whose program may have a key of its own.
        self._sockets = SocketThreads(self.stopped)
        self._command: Command | None = None
        self._network = ExitStack()
        self._folder = Path(tempfile.mkdtemp(prefix="omnigent-")).resolve()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._port = self._listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}"
        # A sandbox dies with the thread that started it, so that thread lasts for the whole run.
        self._thread = threading.Thread(target=self._run, args=[driver], daemon=True)
        self._thread.start()

    @property
    def bypasses_gateway(self) -> bool:
        return self.may_bypass_gateway and not self.gateway.used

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
            adopt = partial(self._sockets.adopt, serve=self.gateway.serve)
            handover = self.unix_socket("gateway", adopt)
            argv = [*sandbox.shim("listen", handover, str(self._port)), *argv]
        ours = {"HOME": str(self.home), "NO_PROXY": "127.0.0.1", **env}
        self._command = command = sandbox.command(
            workspace,
            argv,
            env={name: value for name, value in ours.items() if name not in workspace.passthrough},
            readable=[*installed, *sandbox.SHIM_NEEDS, self._folder],
            writable=[self.home],
            limit_memory=False,  # Claude Code's runtime maps far more than it uses.
        )
        self._network.enter_context(command.network())
        isolate = sandbox.shim("isolate", str(self._folder / "pid"), " ".join(command.env))
        return Command([*isolate, *command.argv], command.env, command.cwd)

    def take_network_errors(self) -> list[str]:
        return self._command.take_network_errors() if self._command else []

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
        listening = threading.Thread(target=self._read_stderr, args=[process], daemon=True)
        listening.start()
        with suppress(BrokenPipeError), process, self.stopped.on_trigger(process.terminate):
            try:
                yield process
            finally:
                with suppress(OSError, subprocess.TimeoutExpired):
                    process.stdin.close()  # type: ignore[union-attr]
                    process.wait(SAVE_SECONDS)
                self._signal(signal.SIGKILL)
                listening.join(EXIT_SECONDS)

    def unix_socket(self, name: str, serve: Callable[[socket.socket], None]) -> str:
        """The path of a new socket that the sandbox can reach. `serve` gets each connection."""
        listener = socket.create_server(str(self._folder / name), family=socket.AF_UNIX)
        self._sockets.listen(listener, serve)
        return str(self._folder / name)

    def _run(self, driver: Driver) -> None:
        self._sockets.listen(self._listener, self.gateway.serve)
        try:
            self.home.mkdir(exist_ok=True)
            ended = Exited(usage=driver(self))
        except ModelError as error:
            ended = Exited(error)
        except (Exception, Aborted) as error:
            log.debug("A program ended early", exc_info=True)
            ended = Exited(self._crash(error))
        self._signal(signal.SIGKILL)
        self.stopped.trigger()
        self._network.close()
        shutil.rmtree(self._folder, ignore_errors=True)
        self.post(ended)

    def _crash(self, error: BaseException) -> ModelError:
        if isinstance(error, Refusal):
            return ModelError("harness_not_configured", error.message)
        stderr = " ".join(self.stderr_tail)
        advice = f" {sandbox_advice()}." if stderr.startswith("bwrap: ") else ""
        name = self.request.executor.harness
        return ModelError(
            "harness_failed", f"{name} failed: {cut(f'{error} {stderr}', 2000)}{advice}"
        )

    def _read_stderr(self, process: subprocess.Popen[bytes]) -> None:
        with suppress(ValueError):
            for line in process.stderr or ():
                self.stderr_tail.append(line.decode(errors="replace").strip())

    def _signal(self, number: int) -> None:
        with suppress(OSError, ValueError):
            os.killpg(int((self._folder / "pid").read_text()), number)

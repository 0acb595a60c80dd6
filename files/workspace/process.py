"""Running a program to its end, within a time and an amount of output."""

import os
import selectors
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from omnigent.core.abort import Abort
from omnigent.core.errors import Invalid, Unavailable

MAX_OUTPUT_BYTES = 10 * 2**20
NO_SANDBOX = (
    "Install bubblewrap (`apt install bubblewrap`, on Linux) and allow user namespaces, "
    "or have an admin opt out with `os_env.sandbox.type: none`"
)

_HARMLESS = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ", "TMPDIR")


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    env: Mapping[str, str] = field(repr=False)  # The whole environment.
    cwd: Path
    sandboxed: bool = False


@dataclass(frozen=True)
class Finished:
    stdout: str
    stderr: str
    exit_code: int | None  # None after a timeout.


def inherited(names: Sequence[str] = _HARMLESS) -> dict[str, str]:
    """The server's variables of these names."""
    return {name: os.environ[name] for name in names if name in os.environ}


def run(
    command: Command,
    timeout: float,
    abort: Abort,
    *,
    stdin: bytes = b"",
    max_output: int = MAX_OUTPUT_BYTES,
) -> Finished:
    """However the program ends, its process group ends with it. Raises `Aborted` or a `Refusal`."""
    abort.check()
    with _start(command, stdin) as process:
        try:
            with abort.by(lambda: _kill(process)):
                finished = _collect(process, time.monotonic() + timeout, max_output)
        finally:
            _kill(process)
    if command.sandboxed and finished.exit_code == 1 and finished.stderr.startswith("bwrap: "):
        raise Unavailable(f"The sandbox did not start ({finished.stderr.strip()}). {NO_SANDBOX}")
    return finished


def _start(command: Command, stdin: bytes) -> subprocess.Popen[bytes]:
    with tempfile.TemporaryFile() as given:
        given.write(stdin)
        given.seek(0)
        try:
            return subprocess.Popen(
                command.argv,
                env=command.env,
                cwd=command.cwd,
                stdin=given,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise Invalid(f"The command did not start: {error}") from error


def _kill(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


class _Output:
    """Keeps the start and the end of a stream, where the causes and the verdicts are."""

    def __init__(self, limit: int) -> None:
        self.half = limit // 2
        self.start, self.end = bytearray(), bytearray()
        self.dropped = 0

    def add(self, chunk: bytes) -> None:
        room = self.half - len(self.start)
        self.start += chunk[:room]
        self.end += chunk[room:]
        if (excess := len(self.end) - self.half) > 0:
            del self.end[:excess]
            self.dropped += excess

    def text(self) -> str:
        gap = f"\n...[truncated {self.dropped} bytes]...\n" if self.dropped else ""
        return (self.start + gap.encode() + self.end).decode(errors="replace")


def _collect(process: subprocess.Popen[bytes], deadline: float, max_output: int) -> Finished:
    assert process.stdout
    assert process.stderr
    stdout, stderr = _Output(max_output), _Output(max_output)
    with selectors.DefaultSelector() as pipes:
        pipes.register(process.stdout, selectors.EVENT_READ, stdout)
        pipes.register(process.stderr, selectors.EVENT_READ, stderr)
        while pipes.get_map() and time.monotonic() < deadline:
            exited = process.poll() is not None
            if exited:  # What it left running may hold the pipes open.
                _kill(process)
            ready = pipes.select(0 if exited else 0.05)
            if exited and not ready:
                break
            for pipe, _ in ready:
                if chunk := os.read(pipe.fd, 2**16):
                    pipe.data.add(chunk)
                else:
                    pipes.unregister(pipe.fileobj)
    with suppress(subprocess.TimeoutExpired):
        process.wait(deadline - time.monotonic())
    return Finished(stdout.text(), stderr.text(), process.returncode)

"""Runs a subprocess with a timeout and a limit on its output."""

import os
import selectors
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from files.workspace import resource_limits
from omnigent.core.abort import Abort
from omnigent.core.errors import Invalid, Unavailable

if TYPE_CHECKING:
    from files.egress.proxy import Proxy

MAX_OUTPUT_BYTES = 10 * 2**20
NO_SANDBOX = (
    "Install bubblewrap (`apt install bubblewrap`, on Linux) and allow user namespaces, "
    "or have an admin opt out with `os_env.sandbox.type: none`"
)
APPARMOR_SETTING = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
APPARMOR_ADVICE = (
    "AppArmor restricts user namespaces on this machine, as Ubuntu does since 23.10. To exempt "
    "bubblewrap, write `abi <abi/4.0>, profile bwrap {bwrap} flags=(unconfined) {{ userns, }}` to "
    "/etc/apparmor.d/bwrap, and run `sudo apparmor_parser -r /etc/apparmor.d/bwrap`. Under Docker, "
    "run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0` on the host instead"
)

_SAFE_VARIABLES = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ", "TMPDIR")


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    env: Mapping[str, str] = field(repr=False)  # The whole environment.
    cwd: Path
    sandboxed: bool = False
    proxy: "Proxy | None" = None

    def network(self) -> AbstractContextManager[None]:
        """The command must run inside this block, which serves its proxy if it has one."""
        return self.proxy.serving() if self.proxy else nullcontext()

    def take_network_errors(self) -> list[str]:
        return self.proxy.take_errors() if self.proxy else []


@dataclass(frozen=True)
class Finished:
    stdout: str
    stderr: str
    exit_code: int | None  # None after a timeout.
    limit: str | None = None  # A sentence that names the resource limit that it reached.


def sandbox_advice() -> str:
    """What to do when bubblewrap does not start."""
    with suppress(OSError):
        if (bwrap := shutil.which("bwrap")) and APPARMOR_SETTING.read_text().strip() == "1":
            return APPARMOR_ADVICE.format(bwrap=os.path.realpath(bwrap))
    return NO_SANDBOX


def inherited(names: Sequence[str] = _SAFE_VARIABLES) -> dict[str, str]:
    """Return those of the server's environment variables that are named."""
    return {name: os.environ[name] for name in names if name in os.environ}


def run(
    command: Command,
    timeout: float,
    abort: Abort,
    *,
    stdin: bytes = b"",
    max_output: int = MAX_OUTPUT_BYTES,
) -> Finished:
    """Run the command, then kill its process group. Raises `Aborted` or a `Refusal`."""
    abort.check()
    with command.network(), _start(command, stdin) as process:
        try:
            with abort.on_trigger(lambda: _kill(process)):
                finished = _collect(process, timeout, max_output, poll_limits=command.sandboxed)
        finally:
            _kill(process)
    if command.sandboxed and finished.exit_code == 1 and finished.stderr.startswith("bwrap: "):
        cause = finished.stderr.strip()
        raise Unavailable(f"The sandbox did not start ({cause}). {sandbox_advice()}")
    if command.sandboxed and not finished.limit:
        limit = resource_limits.suggested_by(finished.exit_code, finished.stdout, finished.stderr)
        return replace(finished, limit=limit)
    return finished


def _start(command: Command, stdin: bytes) -> subprocess.Popen[bytes]:
    with tempfile.TemporaryFile() as stdin_file:
        stdin_file.write(stdin)
        stdin_file.seek(0)
        try:
            return subprocess.Popen(
                command.argv,
                env=command.env,
                cwd=command.cwd,
                stdin=stdin_file,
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
    """Keeps the start and the end of a stream, which usually hold the error and the summary."""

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


def _collect(
    process: subprocess.Popen[bytes], timeout: float, max_output: int, *, poll_limits: bool
) -> Finished:
    assert process.stdout
    assert process.stderr
    stdout, stderr = _Output(max_output), _Output(max_output)
    polled_at, limit = time.monotonic(), None
    deadline = polled_at + timeout
    with selectors.DefaultSelector() as pipes:
        pipes.register(process.stdout, selectors.EVENT_READ, stdout)
        pipes.register(process.stderr, selectors.EVENT_READ, stderr)
        # A sandboxed command cannot close the pipes, because bubblewrap holds them too.
        while pipes.get_map() and (now := time.monotonic()) < deadline:
            if poll_limits and not limit and now - polled_at > resource_limits.POLL_SECONDS:
                limit, polled_at = resource_limits.exceeded_by_descendants(process.pid), now
                if limit:
                    _kill(process)
            exited = process.poll() is not None
            if exited:  # Its background processes may hold the pipes open.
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
    return Finished(stdout.text(), stderr.text(), process.returncode, limit)

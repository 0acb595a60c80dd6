"""Evaluates CEL expressions in a subprocess, which runs this file as a script.

The library limits neither memory nor time, and a short expression can ask for terabytes.
"""

import pickle
import resource
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from functools import lru_cache
from typing import Any

MAX_MEMORY = 1 << 30
MAX_CPU_SECONDS = 2
MAX_ANSWER = 64 << 20
TOO_COSTLY = f"the expression needs over {MAX_CPU_SECONDS} s or {MAX_MEMORY >> 30} GiB"
NOT_INSTALLED = (
    "CEL is not available on this server, which lacks the package cel-expr-python "
    "(it has no build for Python 3.15 or for Alpine Linux)"
)


@lru_cache(maxsize=256)
def compiled(expression: str, names: tuple[str, ...] = ("event",)) -> Any:
    try:
        from cel_expr_python import cel
        from cel_expr_python.ext.ext_strings import ExtStrings
    except ImportError as error:
        raise ValueError(NOT_INSTALLED) from error

    environment = cel.NewEnv(
        variables=dict.fromkeys(names, cel.Type.DYN), extensions=[ExtStrings()]
    )
    try:
        # The type checker would refuse `condition ? {...} : null`.
        return environment.compile(expression, disable_check=True)
    except RuntimeError as error:
        raise ValueError(str(error)) from None


class Evaluator:
    """Starts the process at first use, and again if it ended. It ends when this process does."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def __call__(self, expression: str, event: dict[str, Any]) -> Any:
        return self.evaluate(expression, {"event": event})

    def evaluate(self, expression: str, variables: dict[str, Any]) -> Any:
        question = pickle.dumps((expression, variables))
        with self._lock:
            process = self._ensure_process()
            assert process.stdin
            assert process.stdout
            try:
                process.stdin.write(question)
                process.stdin.flush()
                answer = pickle.load(process.stdout)
            except (EOFError, OSError, pickle.UnpicklingError):
                process.kill()
                process.wait()
                raise ValueError(TOO_COSTLY) from None
        if isinstance(answer, ValueError):
            raise answer
        return answer

    def _ensure_process(self) -> subprocess.Popen[bytes]:
        if self._process is None or self._process.poll() is not None:
            self._process = subprocess.Popen(
                [sys.executable, "-P", __file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C on the server must not turn into a denial.
            )
        return self._process


def _evaluate(expression: str, variables: dict[str, Any]) -> bytes:
    value = compiled(expression, tuple(variables)).eval(data=variables)
    if value.type().name() == "ERROR":
        raise ValueError(value.plain_value()[:2000])
    answer = pickle.dumps(value.plain_value())
    if len(answer) > MAX_ANSWER:
        raise ValueError(f"the expression's result is over {MAX_ANSWER >> 20} MiB")
    return answer


def _serve() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # A server that is stopping may still ask.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # macOS refuses this limit.
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, MAX_MEMORY))
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        question = pickle.load(sys.stdin.buffer)
        signal.setitimer(signal.ITIMER_PROF, MAX_CPU_SECONDS)  # Its signal ends the process.
        try:
            answer = _evaluate(*question)
        except MemoryError:
            return
        except Exception as error:
            answer = pickle.dumps(ValueError(str(error)))
        signal.setitimer(signal.ITIMER_PROF, 0)
        sys.stdout.buffer.write(answer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()

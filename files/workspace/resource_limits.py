"""Limits a sandboxed command's memory, processes, file size and temporary space.

The kernel's limits are for each process, and that on processes does not bind root. Without cgroups,
the totals can only be polled.
"""

import logging
import re
import resource
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from django.conf import settings

log = logging.getLogger(__name__)

MIB = 2**20
POLL_SECONDS = 0.25
THREADS_PER_PROCESS = 4  # On average. The kernel's limit counts threads as processes.

# By setting: how to describe its limit, and what programs print when they reach it.
_LIMITS = {
    "SANDBOX_MEMORY_MB": (
        "{} MB of memory",
        r"MemoryError|Cannot allocate|out of memory|memory exhausted|bad_alloc"
        r"|allocation (of \d+ bytes )?failed",
    ),
    "SANDBOX_PROCESSES": (
        "{} processes",
        r"Resource temporarily unavailable|Cannot fork|(start|create) new (OS )?thread",
    ),
    "SANDBOX_FILE_MB": ("{} MB for the size of a file", r"File size limit exceeded|File too large"),
    "SANDBOX_TMP_MB": ("{} MB in /tmp", r"No space left on device"),
}


def prlimit(*, memory: bool) -> Iterator[str]:
    """Yields a command prefix. It must run inside the sandbox, to count only what is there."""
    limits = {
        "nproc": (resource.RLIMIT_NPROC, settings.SANDBOX_PROCESSES * THREADS_PER_PROCESS),
        "fsize": (resource.RLIMIT_FSIZE, settings.SANDBOX_FILE_MB * MIB),
        # Not the address space, of which Go, Java and Node reserve far more than they use.
        "data": (resource.RLIMIT_DATA, settings.SANDBOX_MEMORY_MB * MIB if memory else 0),
    }
    yield from ("/usr/bin/prlimit", "--core=0")
    for option, (kind, value) in limits.items():
        if value and not 0 <= resource.getrlimit(kind)[1] < value:  # A lower one stays.
            yield f"--{option}={value}"
    yield "--"


def tmpfs(path: str) -> list[str]:
    """Returns bubblewrap's options for a temporary folder, which is held in memory."""
    if settings.SANDBOX_TMP_MB and _has_size_option(shutil.which("bwrap") or "bwrap"):
        return ["--size", str(settings.SANDBOX_TMP_MB * MIB), "--tmpfs", path]
    return ["--tmpfs", path]


@cache
def _has_size_option(bwrap: str) -> bool:
    """bubblewrap refuses it before version 0.7, and when it is setuid."""
    probe = subprocess.run([bwrap, "--size", "1", "--version"], capture_output=True, check=False)
    if is_refused := b"--size" in probe.stderr:
        log.warning("%s has no --size option, so a sandbox's /tmp has no limit.", bwrap)
    return not is_refused


def exceeded_by_descendants(pid: int) -> str | None:
    import psutil  # Only a command that runs for a while needs it.

    def memory(measure: str) -> float:
        total = 0
        for each in processes:
            with suppress(psutil.Error):
                info = each.memory_info() if measure == "rss" else each.memory_full_info()
                total += getattr(info, measure)
        return total / MIB

    processes = []
    with suppress(psutil.Error):
        processes = psutil.Process(pid).children(recursive=True)
    if 0 < settings.SANDBOX_PROCESSES < len(processes) - 1:  # One is bubblewrap's own.
        return f"It was killed at {_describe('SANDBOX_PROCESSES')}"
    # RSS is quick to read, but counts a shared page once for each process.
    if 0 < (limit := settings.SANDBOX_MEMORY_MB) < memory("rss") and limit < memory("pss"):
        return f"It was killed at {_describe('SANDBOX_MEMORY_MB')}"
    return None


def suggested_by(exit_code: int | None, stdout: str, stderr: str) -> str | None:
    """Name the limit behind an error. The kernel tells only the process that it refuses."""
    text = stderr[-10_000:] + (stdout[-10_000:] if exit_code else "")
    if exit_code == 128 + signal.SIGXFSZ:
        text += signal.strsignal(signal.SIGXFSZ) or ""
    reached = [
        _describe(name)
        for name, (_, symptoms) in _LIMITS.items()
        if getattr(settings, name) and re.search(symptoms, text, re.IGNORECASE)
    ]
    return f"It seems to have reached {' and '.join(reached)}" if reached else None


def _describe(name: str) -> str:
    amount = _LIMITS[name][0].format(getattr(settings, name))
    return f"the sandbox's limit of {amount} (OMNIGENT_{name})"

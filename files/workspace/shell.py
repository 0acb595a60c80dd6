"""Runs a shell command in a workspace and formats the result for models and clients."""

from pathlib import Path

from files.workspace import process, sandbox
from files.workspace.access import Workspace
from omnigent.core.abort import Abort
from omnigent.core.text import Json

SHELL = "/bin/bash" if Path("/bin/bash").exists() else "/bin/sh"


def run(
    workspace: Workspace,
    script: str,
    timeout: float,
    abort: Abort,
    max_output: int = process.MAX_OUTPUT_BYTES,
) -> Json:
    """The output comes last, so that the exit status survives when a long result is truncated."""
    command = sandbox.command(workspace, [SHELL, "-c", script])
    done = process.run(command, timeout, abort, max_output=max_output)
    outcome: Json = {"exit_code": done.exit_code, "timed_out": done.exit_code is None}
    if done.exit_code is None:
        outcome["error"] = f"Command timed out after {timeout:g} seconds"
    elif done.exit_code:
        outcome["error"] = f"Command exited with status {done.exit_code}"
    if done.limit:
        outcome["error"] = ". ".join(filter(None, [outcome.get("error"), done.limit]))
    if errors := command.take_network_errors():
        outcome["network_errors"] = errors
    where = {"shell": SHELL, "cwd": str(workspace.cwd)}
    return outcome | where | {"stderr": done.stderr, "stdout": done.stdout}

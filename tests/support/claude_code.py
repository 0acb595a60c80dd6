"""The real Claude Code as a person runs it, with a scripted model."""

import os
import subprocess
from pathlib import Path

import pytest

MODEL = "claude-sonnet-4-5"
OFF = (
    "NONESSENTIAL_TRAFFIC",
    "OFFICIAL_MARKETPLACE_AUTOINSTALL",
    "AUTO_MEMORY",
    "BACKGROUND_TASKS",
)


def run_claude(model, home, prompt, *flags, cwd):
    """Runs one prompt to its end."""
    own = ("-p", prompt, "--model", MODEL, "--permission-mode", "default")
    return claude_command(model, home, *own, *flags, cwd=cwd)


def claude_command(model, home, *arguments, cwd):
    cli = Path(pytest.importorskip("claude_agent_sdk").__file__).parent / "_bundled" / "claude"
    env = {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "CLAUDE_CONFIG_DIR": str(home),
        "ANTHROPIC_BASE_URL": model.url.removesuffix("/v1"),
        "ANTHROPIC_API_KEY": "dummy",
        "ENABLE_TOOL_SEARCH": "false",
        **{f"DISABLE_{name}": "1" for name in ("TELEMETRY", "ERROR_REPORTING", "AUTOUPDATER")},
        **{f"CLAUDE_CODE_DISABLE_{name}": "1" for name in OFF},
    }
    return subprocess.run(
        [cli, *arguments],
        env=env,
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=150,
    )

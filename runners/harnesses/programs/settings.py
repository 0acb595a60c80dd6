"""The settings that make Claude Code and Codex use the gateway and no other service."""

from omnigent.core.text import Json
from runners.harnesses.programs.launch import Launch

FOREVER_MS = 2_000_000_000  # A call may wait for a person or a child. Timers overflow at 2**31.

_CLAUDE_OFF = (
    *("NONESSENTIAL_TRAFFIC", "OFFICIAL_MARKETPLACE_AUTOINSTALL", "AUTO_MEMORY", "TERMINAL_TITLE"),
    "BACKGROUND_TASKS",  # They would outlive the turn.
)
_CODEX_OFF = (
    *("plugins", "remote_plugin", "apps", "api_key_model_discovery", "daemon_auto_start"),
    *("unbounded_connection_retries", "enable_request_compression", "goals", "multi_agent"),
    "unified_exec_tty",  # What is typed into a running command would bypass approval.
)


def claude(launch: Launch) -> dict[str, str]:
    """Environment variables."""
    return {
        "ANTHROPIC_BASE_URL": launch.url,
        "ANTHROPIC_API_KEY": launch.token,
        "CLAUDE_CODE_MAX_RETRIES": str(launch.request.executor.retry.max_retries),
        "CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "false",
        "ENABLE_TOOL_SEARCH": "false",
        "MCP_TOOL_TIMEOUT": str(FOREVER_MS),
        "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT": str(FOREVER_MS),
        **{f"CLAUDE_CODE_DISABLE_{name}": "1" for name in _CLAUDE_OFF},
    }


def codex(launch: Launch) -> Json:
    """What `config.toml` would hold."""
    retries = launch.request.executor.retry.max_retries
    provider = {
        "name": "omnigent",
        "base_url": f"{launch.url}/v1",
        "env_key": "OPENAI_API_KEY",
        "request_max_retries": 0,
        "stream_max_retries": retries,
        "stream_idle_timeout_ms": FOREVER_MS,
        "supports_standalone_web_search": True,  # The only search that newer models are given.
    }
    return {
        "model_provider": "omnigent",
        "model_providers": {"omnigent": provider},
        "web_search": "live" if launch.request.web_search else "disabled",
        "check_for_update_on_startup": False,
        "agents": {"enabled": False},  # Newer models get sub-agents in spite of `multi_agent`.
        "analytics": {"enabled": False},
        "feedback": {"enabled": False},
        "otel": {"metrics_exporter": "none"},
        "features": dict.fromkeys(_CODEX_OFF, False),
    }

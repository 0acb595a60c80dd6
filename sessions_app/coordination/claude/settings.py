"""The settings that connect Claude Code to a server."""

import shlex
from urllib.parse import urlencode

from omnigent.core.text import Json
from sessions_app.coordination.claude.hooks import EVENTS, MCP_NAME

TIMEOUT_SECONDS = 10


def hooks(server: str, token: str, environment: str | None) -> Json:
    url = f"{server}/v1/hooks/claude"
    if environment:
        url += f"?{urlencode({'environment': environment})}"
    curl = [
        *("curl", "--silent", "--fail", "--globoff", "--data-binary", "@-"),
        *("--header", "Content-Type: application/json"),
        *("--header", f"Authorization: Bearer {token}", url),
    ]
    by_http = {"type": "http", "url": url, "headers": {"Authorization": f"Bearer {token}"}}
    by_command = {"type": "command", "command": shlex.join(curl)}
    # Claude Code runs no HTTP hook for SessionStart.
    handlers = dict.fromkeys(EVENTS, by_http) | {"SessionStart": by_command}
    timeout = {"timeout": TIMEOUT_SECONDS}
    return {
        "hooks": {event: [{"hooks": [handler | timeout]}] for event, handler in handlers.items()}
    }


def mcp(server: str, token: str) -> Json:
    entry = {
        "type": "http",
        "url": f"{server}/mcp",
        "headers": {"Authorization": f"Bearer {token}"},
    }
    return {"mcpServers": {MCP_NAME: entry}}

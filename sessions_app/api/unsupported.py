"""The routes of Omnigent that this server does not have, and what to do instead."""

import re

_SESSION = "sessions/[^/]+/"
_ADVICE = {
    "conversations": "Omnigent has removed it too; use /v1/sessions",
    "files": "Omnigent has removed it too; use /v1/sessions/{id}/resources/files",
    "hosts|runners/[^/]+/(token|tunnel)|sandbox-providers": (
        "start runners with the `runner` command"
    ),
    f"(sessions/)?projects|{_SESSION}read-state": "group and mark sessions with labels",
    f"{_SESSION}labels": "labels are in the session, and PATCH changes them",
    f"{_SESSION}resources/(terminals|github)|{_SESSION}resources$": (
        "a session's resources are `files` and `environments`"
    ),
    f"mcp|agents/[^/]+(/config|$)|{_SESSION}agent/mcp-servers": (
        "change the agent's file, and PUT it to /v1/sessions/{id}/agent"
    ),
    f"{_SESSION}(agent-title|auto-title|model-override)": "PATCH the session",
    f"{_SESSION}(codex_goal|sign-in-link|hooks)": "other agents' programs run as harnesses",
    "harnesses": "GET /v1/runners lists the harnesses",
    "skills": "an agent object lists its skills",
    "imports/local": "upload to /v1/imports/transcripts, or use the `import_transcript` command",
    "sharing": "share a session with PUT /v1/sessions/{id}/permissions",
    "extensions|branding": "it serves Omnigent's own web app, and the pages here start at /",
}


def explain(path: str, method: str) -> str:
    """Returns the message of the 404 for `path`."""
    for pattern, advice in _ADVICE.items():
        if re.match(f"/v1/({pattern})(/|$)", path):
            return f"This server does not support Omnigent's route {method} {path}: {advice}."
    return f"There is no route {path}."

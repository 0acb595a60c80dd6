"""Finds and fills `${secrets.NAME}`, by which an agent file refers to its uploader's secrets."""

import re
from collections.abc import Iterator, Mapping

from sessions_app.agents.spec import AgentSpec

NAME = r"[A-Za-z_][A-Za-z0-9_]{0,99}"
REFERENCE = re.compile(rf"\$\{{secrets\.({NAME})\}}")
_ONLY_A_REFERENCE = re.compile(rf"((?i:bearer|basic|token) +)?{REFERENCE.pattern}")


def names_in(*texts: str) -> set[str]:
    return {name for text in texts for name in REFERENCE.findall(text)}


def fill(text: str, values: Mapping[str, str]) -> str:
    return REFERENCE.sub(lambda found: values[found[1]], text)


def is_only_a_reference(text: str) -> bool:
    """Whether a credential is safe to show, as `Bearer ${secrets.TOKEN}` is."""
    return bool(_ONLY_A_REFERENCE.fullmatch(text.strip()))


def names_used_by(spec: AgentSpec) -> set[str]:
    return names_in(*(text for each in (spec, *spec.descendants()) for text in _credentials(each)))


def _credentials(agent: AgentSpec) -> Iterator[str]:
    yield agent.executor.api_key or ""
    if agent.subtasks and agent.subtasks.executor:
        yield agent.subtasks.executor.api_key or ""
    for server in agent.mcp_servers:
        yield from (*server.headers.values(), *server.env.values())
    for credential in agent.os_env.sandbox.credential_proxy if agent.os_env else ():
        if credential.source == "secret":
            yield f"${{secrets.{credential.reference}}}"

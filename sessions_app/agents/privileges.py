"""Finds the settings that reach beyond an agent's sandbox, which only an admin may upload."""

import socket
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from omnigent.core.egress_rules import Host, Rule
from sessions_app.agents.executors import MODEL_LOOPS
from sessions_app.agents.spec import AgentSpec, Executor, FunctionTool, OsEnv

_UNPRIVILEGED_HARNESSES = (*MODEL_LOOPS, "scripted")
_LOCAL_SUFFIXES = (".localhost", ".local", ".localdomain", ".internal", ".lan", ".home.arpa")


def privileges(spec: AgentSpec, allowed_hosts: Callable[[], Sequence[Host]] = tuple) -> list[str]:
    """Returns one reason for each privileged key. Policy handlers are checked elsewhere."""
    agents = (spec, *spec.descendants())
    reasons = (
        f"{agent.name}: {reason}"
        for agent in agents
        for reason in (*_agent(agent), *_unlisted_hosts(agent, allowed_hosts))
    )
    return list(dict.fromkeys(reasons))


def _unlisted_hosts(agent: AgentSpec, allowed_hosts: Callable[[], Sequence[Host]]) -> Iterator[str]:
    if agent.os_env and (rules := agent.os_env.sandbox.egress_rules):
        listed = allowed_hosts()
        for host in (Rule.parse(rule).host for rule in rules):
            if not any(entry.covers(host) for entry in listed):
                near = " or ".join(str(entry) for entry in listed if entry.overlaps(host))
                yield (
                    f"os_env.sandbox.egress_rules names {host}, which an admin has not added to "
                    f"the allowed hosts{f' (only {near})' if near else ''}"
                )


def _agent(agent: AgentSpec) -> Iterator[str]:
    yield from _executor("executor", agent.executor)
    yield from _functions("tools", agent.functions)
    if agent.responder:
        yield "responder is Python code"
    for file in agent.python_files:
        yield f"{file} is Python code"
    for server in agent.mcp_servers:
        if server.command:
            yield f"tools.{server.name}.command runs a program"
        if server.url and is_private(server.url):
            yield f"tools.{server.name}.url is a private address"
    if agent.subtasks:
        yield from _functions("subtasks.extra_tools", agent.subtasks.extra_tools)
        if agent.subtasks.executor:
            yield from _executor("subtasks.executor", agent.subtasks.executor)
    if agent.os_env:
        yield from _os_env(agent.os_env)


def _executor(key: str, executor: Executor) -> Iterator[str]:
    if executor.harness not in _UNPRIVILEGED_HARNESSES:
        yield f"{key}.harness {executor.harness} runs a program"
    for harness in executor.allowed_harnesses:
        if harness not in _UNPRIVILEGED_HARNESSES:
            yield f"{key}.allowed_harnesses has {harness}, which runs a program"
    if executor.command:
        yield f"{key}.command runs a program"
    if executor.base_url and is_private(executor.base_url):
        yield f"{key}.auth.base_url is a private address"


def _functions(key: str, functions: tuple[FunctionTool, ...]) -> Iterator[str]:
    return (f"{key}.{tool.name}.callable is Python code" for tool in functions if tool.callable)


def _os_env(os_env: OsEnv) -> Iterator[str]:
    sandbox = os_env.sandbox
    if leaves_workspace(os_env.cwd):
        yield "os_env.cwd is outside the workspace"
    if not sandbox.enabled:
        yield "os_env.sandbox.type switches the sandbox off"
    for key in ("read_paths", "write_paths", "write_files"):
        if any(map(leaves_workspace, getattr(sandbox, key))):
            yield f"os_env.sandbox.{key} reaches outside the workspace"
    if sandbox.allow_network:
        yield "os_env.sandbox.allow_network opens the network"
    for credential in sandbox.credential_proxy:
        if credential.source != "secret":
            yield f"os_env.sandbox.credential_proxy has source.{credential.source}, on the server"
    if sandbox.env_passthrough:
        yield "os_env.sandbox.env_passthrough reads the server's environment"


def leaves_workspace(path: str) -> bool:
    return path.startswith(("/", "~")) or "$" in path or ".." in PurePosixPath(path).parts


def is_private(url: str) -> bool:
    """Looks only at the URL's text. The resolved address is checked when connecting."""
    from omnigent.core.addresses import is_public  # Slow to import.

    try:
        host = urlsplit(url).hostname
    except ValueError:
        return True
    if not host:
        return False
    host = unicodedata.normalize("NFKC", unquote(host)).replace("。", ".").lower().rstrip(".")
    try:
        # inet_aton reads the short, octal and hexadecimal forms, such as 127.1, as resolvers do.
        return not is_public(host if ":" in host else socket.inet_ntoa(socket.inet_aton(host)))
    except (OSError, ValueError):
        return "." not in host or host.endswith(_LOCAL_SUFFIXES)

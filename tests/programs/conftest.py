"""Other agents' real programs, on scripted models. Their sandbox has no network."""

from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.agents import Actor
from tests.support.model import call
from tests.support.processes import need
from tests.support.servers import Server

WRITABLE = {"sandbox": {"write_paths": ["."]}}


def installed(package):
    found = find_spec(package) or pytest.skip(f"{package} is not installed")
    return Path(found.origin).resolve().parent


class Program(Actor):
    """An actor whose model is asked by a vendor's program: `kind` is a harness or an adapter."""

    def __init__(self, model, kind, name="agent", os_env=WRITABLE, **keys):
        need("bwrap")
        self.claude = "claude" in kind
        package = installed("claude_agent_sdk" if self.claude else "codex_cli_bin")
        executor = {"harness": kind, **keys.pop("executor", {})}
        if kind.endswith("-acp"):
            executor |= {"harness": "acp", "command": [need(kind, "/opt/acp/node_modules/.bin")]}
            passed = ["CLAUDE_CODE_EXECUTABLE", "CODEX_PATH"]
            reach = {"read_paths": [str(package)], "env_passthrough": passed}
            os_env = {"sandbox": os_env["sandbox"] | reach}
        super().__init__(model, name, executor, **keys, **({"os_env": os_env} if os_env else {}))
        self.kind, self.replies = kind, []
        self.always(lambda asked: self._reply() if asked.tools else "A title")

    def _reply(self):
        return self.replies.pop(0) if self.replies else "Nothing more."

    def says(self, *replies):
        """Requests without tools are the program's side jobs, and use up no reply."""
        self.replies += replies
        return self

    @property
    def requests(self):
        return [asked for asked in super().requests if asked.tools]

    def shell(self, command):
        if self.claude:
            return call("Bash", {"command": command})
        escalated = {"sandbox_permissions": "require_escalated", "justification": "Needed."}
        return call("exec_command", {"cmd": command} | (escalated if "acp" in self.kind else {}))

    def ours(self, name, args):
        if self.claude:
            return call(f"mcp__omnigent__{name}", args)
        return call(name, args, **({"namespace": "mcp__omnigent"} if "acp" in self.kind else {}))


@pytest.fixture
def program(model):
    return lambda *args, **keys: Program(model, *args, **keys)


@pytest.fixture(scope="module")
def shared_servers(tmp_path_factory):
    """A server with a secret to keep, whose ACP adapters use the programs that pip installed."""
    env = {"SERVER_SECRET": "hunter2", "OMNIGENT_LEASE_SECONDS": "4"}
    for name, package, path in (
        ("CLAUDE_CODE_EXECUTABLE", "claude_agent_sdk", "_bundled/claude"),
        ("CODEX_PATH", "codex_cli_bin", "bin/codex"),
    ):
        if find_spec(package):
            env[name] = str(installed(package) / path)
    server = Server(tmp_path_factory.mktemp("programs"), env=env).start()
    yield lambda mode: server
    server.close()

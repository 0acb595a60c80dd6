"""Starting an agent's own programs: in its sandbox if it has one, with its bundle at hand."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from files.workspace import sandbox
from files.workspace.process import Command
from runners.tools import bundles
from runners.tools.workspace import workspace_for
from runners.work import Work
from sessions_app.agents.spec import OsEnv, Sandbox

BARE = OsEnv(sandbox=Sandbox(enabled=False))


class Launcher:
    def __init__(self, work: Work) -> None:
        self.workspace = workspace_for(work, otherwise=BARE)
        self.state = self.workspace.state / "tools"
        self.state.mkdir(exist_ok=True)
        self.bundle = bundles.unpacked(work, self.workspace.tree)

    def command(
        self,
        argv: Sequence[str],
        env: Mapping[str, str] | None = None,
        readable: Sequence[Path] = (),
    ) -> Command:
        return sandbox.command(
            self.workspace,
            argv,
            env=env,
            readable=[*sandbox.PYTHON, self.bundle, *readable],
            writable=[self.state],
        )

"""Starting an agent's own programs: in its sandbox if it has one, with its bundle at hand."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from files.workspace import sandbox
from files.workspace.process import Command
from runners.tools.workspace import workspace_for
from runners.work import Work
from sessions_app import catalog
from sessions_app.agents import masking
from sessions_app.agents.spec import OsEnv, Sandbox

BARE = OsEnv(sandbox=Sandbox(enabled=False))


class Launcher:
    def __init__(self, work: Work) -> None:
        self.workspace = workspace_for(work, otherwise=BARE)
        tree, self.state = self.workspace.tree, self.workspace.state / "tools"
        self.state.mkdir(exist_ok=True)

        def unpack(folder: Path) -> None:
            files = catalog.files_of(work.session.agent, work.turn.agent_version)
            for name, content in masking.mask(files).items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content)
                (folder / name).chmod(0o755 if content.startswith(b"#!") else 0o644)

        self.bundle = tree.once(tree.bundle(work.definition.bundle), unpack)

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

"""Finds a turn's workspace, and starts the agent's own programs there, sandboxed if required."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from files.workspace import sandbox
from files.workspace.access import Access, Workspace
from files.workspace.process import Command
from files.workspace.tree import TreeFolder
from omnigent.core.db import release_connection
from runners.turn_context import TurnContext
from sessions_app import catalog
from sessions_app.agents.spec import OsEnv, Sandbox
from sessions_app.workspaces import network
from sessions_app.workspaces.folders import workspace_of

UNSANDBOXED = OsEnv(sandbox=Sandbox(enabled=False))


def workspace_for(ctx: TurnContext, default: OsEnv | None = None) -> Workspace:
    """Looked up for each call, so that a policy added meanwhile applies to the next one."""
    workspace = workspace_of(ctx.session, ctx.spec.os_env or default or OsEnv())
    workspace = network.connect(workspace, ctx.session, ctx.turn.agent_version)
    skills = skill_folders(ctx, workspace.tree).values()
    release_connection()
    return workspace.with_access(skills, Access.READ)


def bundle_folder(ctx: TurnContext, tree: TreeFolder) -> Path:
    """Writes the agent's files to disk once, with its keys masked, and returns the folder."""

    def unpack(folder: Path) -> None:
        files = catalog.masked_files(ctx.session.agent, ctx.turn.agent_version)
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
            (folder / name).chmod(0o755 if content.startswith(b"#!") else 0o644)

    return tree.once(tree.bundle(ctx.definition.bundle), unpack)


def skill_folders(ctx: TurnContext, tree: TreeFolder) -> dict[str, Path]:
    """Returns the folder of each skill that has files besides SKILL.md."""
    skills = [skill for skill in ctx.spec.skills if skill.files]
    return {skill.name: bundle_folder(ctx, tree) / skill.folder for skill in skills}


class Launcher:
    def __init__(self, ctx: TurnContext) -> None:
        self.workspace = workspace_for(ctx, default=UNSANDBOXED)
        self.state = self.workspace.state / "tools"
        self.state.mkdir(exist_ok=True)
        self.bundle = bundle_folder(ctx, self.workspace.tree)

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

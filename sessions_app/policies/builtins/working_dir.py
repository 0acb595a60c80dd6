"""Keeping an agent's shell in the folder that it was given."""

import posixpath
from itertools import pairwise
from pathlib import PurePosixPath

from omnigent.core.text import Json, cut
from sessions_app.policies.builtins import shell
from sessions_app.policies.builtins.base import SHELL_TOOLS, Builtin, argument, is_tool
from sessions_app.policies.verdict import DenyOrAsk, Verdict


class BlockWorkingDirChanges(Builtin):
    """Gate `cd` and `git -C` outside `allowed_dirs`, and adding, moving or removing worktrees."""

    phases = ("tool_call",)

    block_cd: bool = True
    block_worktree: bool = True
    allowed_dirs: tuple[str, ...] | None = None
    action: DenyOrAsk = "DENY"
    shell_tools: tuple[str, ...] | None = None

    def __call__(self, event: Json) -> Verdict | None:
        if not is_tool(event, *(self.shell_tools or SHELL_TOOLS)):
            return None
        for command in shell.commands(argument(event, "command")):
            if self.block_cd and not all(map(self._is_allowed, _destinations(command))):
                change = "the working directory"
            elif self.block_worktree and _changes_worktrees(command):
                change = "the git worktrees"
            else:
                continue
            reason = f"This command changes {change}: {cut(' '.join(command), 200)}"
            return Verdict(result=self.action, reason=reason)
        return None

    def _is_allowed(self, folder: str) -> bool:
        path = PurePosixPath(posixpath.normpath(folder))
        if ".." in path.parts or "$" in folder or folder.startswith("~"):
            return folder in (self.allowed_dirs or ())
        return any(map(path.is_relative_to, self.allowed_dirs or ()))


def _destinations(command: list[str]) -> list[str]:
    if command[0] in ("cd", "chdir", "pushd", "popd"):
        return shell.operands(command[1:])[:1] or ["~"]
    if command[0] == "git":
        return [value for option, value in pairwise(shell.split_git(command)[0]) if option == "-C"]
    return []


def _changes_worktrees(command: list[str]) -> bool:
    match command[0], shell.split_git(command)[1]:
        case "git", ["worktree", "add" | "move" | "remove", *_]:
            return True
    return False

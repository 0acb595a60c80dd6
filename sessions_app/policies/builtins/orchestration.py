"""Guards for a lead that dispatches work, and for the workers that it starts."""

import posixpath
import re
from pathlib import PurePosixPath

from pydantic import NonNegativeInt

from omnigent.core.text import Json, cut
from sessions_app.policies.builtins import shell
from sessions_app.policies.builtins.base import (
    SHELL_TOOLS,
    WRITE_TOOLS,
    Builtin,
    argument,
    is_tool,
    paths_of,
)
from sessions_app.policies.verdict import DenyOrAsk, Verdict

# The root, a folder right below it, a home folder, or anything of the system's.
CRITICAL_PATH = re.compile(
    r"/+[^/]*|(/home/[^/]+|/Users/[^/]+|~\w*|\$HOME|\$\{HOME\})(/\*)?"
    r"|/(bin|boot|dev|etc|lib|lib64|proc|sbin|sys|usr)/.*"
)
# Sub-commands that change the world outside the workspace.
EXTERNAL_EFFECTS = {
    "docker": {"push"},
    "gh": {"merge", "release", "delete"},
    "helm": {"install", "upgrade", "uninstall", "delete"},
    "kubectl": {"apply", "delete"},
    "terraform": {"apply", "destroy"},
    "twine": {"upload"},
    **{program: {"publish"} for program in ("cargo", "npm", "uv")},
}


class SpawnBounds(Builtin):
    """Deny more than `max_dispatches_per_turn` dispatches in one turn."""

    phases = ("tool_call",)

    max_dispatches_per_turn: NonNegativeInt = 5
    dispatch_tools: tuple[str, ...] = ("sys_session_send",)

    def __call__(self, event: Json) -> Verdict | None:
        if not is_tool(event, *self.dispatch_tools):
            return None
        turn = event["context"]["response_id"] or ""
        made = self.load_state(event, {}).get(turn, 0)
        if made >= self.max_dispatches_per_turn:
            reason = f"Exceeded {self.max_dispatches_per_turn} sub-agent dispatches this turn"
            return Verdict(result="DENY", reason=reason)
        return Verdict(result="ALLOW", state_updates=self.save_state(event, {turn: made + 1}))


class PurposeGuard(Builtin):
    """Deny a `sys_session_send` whose `args.purpose` is not one of `allowed_purposes`."""

    phases = ("tool_call",)

    allowed_purposes: tuple[str, ...] = ("implement", "review", "explore", "search")
    deny_reason: str | None = None

    def __call__(self, event: Json) -> Verdict | None:
        if not is_tool(event, "sys_session_send"):
            return None
        args = event["data"]["arguments"].get("args")
        if isinstance(args, dict) and args.get("purpose") in self.allowed_purposes:
            return None
        reason = f"Set args.purpose to one of: {', '.join(self.allowed_purposes)}"
        return Verdict(result="DENY", reason=self.deny_reason or reason)


class BlastRadius(Builtin):
    """Deny shell commands that cannot be undone. With `gate_pushes`, gate the risky ones too."""

    phases = ("tool_call",)

    gate_pushes: bool = True
    risky_action: DenyOrAsk = "ASK"
    deny_reason: str | None = None

    def __call__(self, event: Json) -> Verdict | None:
        if not is_tool(event, *SHELL_TOOLS):
            return None
        commands = list(shell.commands(argument(event, "command")))
        if worst := next(filter(_is_catastrophic, commands), None):
            reason = f"This command cannot be undone: {cut(' '.join(worst), 200)}"
            return Verdict(result="DENY", reason=self.deny_reason or reason)
        if self.gate_pushes and (risky := next(filter(_is_risky, commands), None)):
            reason = f"This command is risky: {cut(' '.join(risky), 200)}"
            return Verdict(result=self.risky_action, reason=reason)
        return None


def _is_catastrophic(command: list[str]) -> bool:
    match command:
        case ["rm", *words] if shell.has_flag(words, "rR", "--recursive"):
            paths = map(posixpath.normpath, shell.operands(words))
            return any(map(CRITICAL_PATH.fullmatch, paths))
        case ["dd", *words]:
            return any(re.match(r"of=/dev/(?!null|std)", word) for word in words)
        case ["git", *_]:
            match shell.split_git(command)[1]:
                case ["push", *words]:
                    forced = shell.has_flag(words, "fd", "--force", "--del", "--mirror", "--prune")
                    return forced or any(word.startswith(("+", ":")) for word in words)
                case ["reset", *words] if "--hard" in words:
                    return any("/" in word for word in words)
    return command[0].startswith("mkfs")


def _is_risky(command: list[str]) -> bool:
    match command:
        case ["rm", *words]:
            return shell.has_flag(words, "rR", "--recursive")
        case ["git", *_]:
            words = shell.split_git(command)[1]
            return words[:1] in (["push"], ["clean"]) or "--hard" in words
    return not EXTERNAL_EFFECTS.get(command[0], set()).isdisjoint(command[1:])


class ReadOnlyOs(Builtin):
    """Deny every tool that writes or edits a file."""

    phases = ("tool_call",)

    deny_reason: str = "This agent may read files, but not write or edit them"

    def __call__(self, event: Json) -> Verdict | None:
        if not is_tool(event, *WRITE_TOOLS):
            return None
        return Verdict(result="DENY", reason=self.deny_reason)


class WorktreeGuard(Builtin):
    """Deny writes that leave the worker's own folder, unless they are under `allowed_root`."""

    phases = ("tool_call",)

    allowed_root: str = ".worktrees"
    deny_reason: str | None = None

    def __call__(self, event: Json) -> Verdict | None:
        if not is_tool(event, *WRITE_TOOLS):
            return None
        for path in map(PurePosixPath, map(posixpath.normpath, paths_of(event))):
            leaves = str(path).startswith(("/", "~")) or ".." in path.parts
            if leaves and not path.is_relative_to(self.allowed_root):
                reason = f"{path} is outside your worktree: write to a relative path inside it"
                return Verdict(result="DENY", reason=self.deny_reason or reason)
        return None

"""What an agent may see and change: one set of rules for its file tools and for its sandbox."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from fnmatch import fnmatchcase
from pathlib import Path

from files.workspace.tree import TreeFolder
from omnigent.core.errors import Forbidden, Invalid

MAX_PATH = 4096


class Access(IntEnum):
    HIDDEN = 0
    READ = 1
    WRITE = 2


@dataclass(frozen=True)
class Workspace:
    """One session's view of the disk. Its paths are absolute and hold no links.

    The rule nearest above a path decides, and a path under no rule is hidden. So are the dot-files
    directly in `dot_folders`, unless they match `dot_files` or have a rule.
    """

    tree: TreeFolder
    root: Path
    cwd: Path
    state: Path
    rules: Mapping[Path, Access]
    aliases: Mapping[Path, Path] = field(default_factory=dict)  # Links that lead to a rule's path.
    baseline: Path | None = None  # None: it began empty.
    dot_folders: tuple[Path, ...] = ()
    dot_files: tuple[str, ...] = ()
    sandboxed: bool = True
    network: bool = False
    passthrough: tuple[str, ...] = ()

    def rule(self, path: Path) -> Access | None:
        """What is said of this very path."""
        if path in self.rules:
            return self.rules[path]
        if path.name.startswith(".") and path.parent in self.dot_folders:
            shown = any(fnmatchcase(path.name, pattern) for pattern in self.dot_files)
            return None if shown else Access.HIDDEN
        return None

    def access(self, path: Path) -> Access:
        rules = (self.rule(above) for above in (path, *path.parents))
        return next((rule for rule in rules if rule is not None), Access.HIDDEN)

    def granting(self, paths: Iterable[Path], access: Access) -> "Workspace":
        """With at least this access to these paths, but for any that is itself masked."""
        rules, aliases = dict(self.rules), dict(self.aliases)
        wider = replace(self, rules=rules, aliases=aliases)
        for path in sorted(paths):
            # Where agents write, a link is their own doing and must not earn them anything.
            theirs = path.is_relative_to(self.root) or wider.access(path) is Access.WRITE
            real = path if theirs else Path(os.path.realpath(path))
            if wider.access(real) < access and rules.get(real) is not Access.HIDDEN:
                rules[real] = access
            if real != path:
                aliases[path] = real
        return wider

    def within(self, ceiling: "Workspace") -> "Workspace":
        """With no access to files that `ceiling` lacks."""
        paths = {*self.rules, *ceiling.rules}
        shown = self.dot_files
        if ceiling.dot_folders and "*" not in ceiling.dot_files:
            shown = tuple(name for name in ceiling.dot_files if name in shown or "*" in shown)
        return replace(
            self,
            rules={path: min(self.access(path), ceiling.access(path)) for path in paths},
            dot_folders=(*self.dot_folders, *ceiling.dot_folders),
            dot_files=shown,
        )

    def confined(self) -> "Workspace":
        """Sandboxed, with nothing beyond the workspace: no other path, network or variable."""
        rules = {path: rule for path, rule in self.rules.items() if path.is_relative_to(self.root)}
        rules |= {path: self.access(path) for path in (self.root, self.cwd)}
        rules |= {path: rule for path, rule in self.rules.items() if rule is Access.HIDDEN}
        return replace(self, rules=rules, aliases={}, sandboxed=True, network=False, passthrough=())

    def resolve(self, path: str, need: Access = Access.READ, *, follow: bool = True) -> Path:
        """Where `path` leads, if that is allowed. Without `follow`, a last link stands for itself.

        Open the result without following links: one that has appeared since is not checked.
        """
        if "\0" in path or len(path) > MAX_PATH:
            raise Invalid(f"A path has at most {MAX_PATH} characters, and no NUL")
        named = self.cwd / path
        if follow or named.name == "..":
            real = Path(os.path.realpath(named))
        else:
            real = Path(os.path.realpath(named.parent), named.name)
        access = self.access(real)
        if access >= need:
            return real
        if access is Access.READ:
            raise Forbidden(f"{path} is read-only: os_env.sandbox.write_paths does not cover it")
        if real.is_relative_to(self.root):
            raise Forbidden(f"{path} is hidden by os_env.sandbox (mask_paths, cwd_allow_hidden)")
        raise Invalid(f"{path} is outside the workspace")

"""What an agent may see and change: one set of rules for its file tools and for its sandbox."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from files.egress.policy import Egress
from files.workspace.tree import TreeFolder
from omnigent.core.errors import Forbidden, Invalid

MAX_PATH = 4096


class Access(IntEnum):
    HIDDEN = 0
    READ = 1
    WRITE = 2


@dataclass(frozen=True)
class Workspace:
    """One session's view of the disk. Its paths are absolute and contain no symlinks.

    A path takes the rule of its closest ancestor that has one, and is hidden if there is none.
    Dot-files directly in `dot_folders` are hidden unless they match `dot_files` or have a rule.
    """

    tree: TreeFolder
    root: Path
    cwd: Path
    state: Path
    rules: Mapping[Path, Access]
    shared: Path  # The tree's folder. It differs from `root` in a copy or a worktree.
    never_shown: tuple[Path, ...] = ()  # The server's own files.
    source: "Workspace | None" = None  # In a worktree: the same agent's view of its parent's files.
    aliases: Mapping[Path, Path] = field(default_factory=dict)  # Links that lead to a rule's path.
    dot_folders: tuple[Path, ...] = ()
    dot_files: tuple[str, ...] = ()
    tracked: frozenset[Path] = frozenset()  # Dot-files that are shown because git has them.
    git_folders: Mapping[Path, Access] = field(default_factory=dict)  # What `.git` refers to.
    sandboxed: bool = True
    network: bool = False
    egress: Egress | None = None  # Never together with `network`.
    passthrough: tuple[str, ...] = ()

    @property
    def is_managed(self) -> bool:
        """Whether the server made the tree's folder. If not, it is an admin's."""
        return self.shared == self.tree.work

    @property
    def history(self) -> Path:
        return self.tree.history(self.shared)

    def whole(self, root: Path | None = None) -> "Workspace":
        """Return a view of everything in `root`, by default this one's, and of nothing else."""
        root = root or self.root
        rules = {path: Access.HIDDEN for path in self.never_shown if path.is_relative_to(root)}
        rules[root] = Access.WRITE
        return replace(self, root=root, cwd=root, rules=rules, aliases={}, dot_folders=())

    def shows(self, relative: str) -> bool:
        """Whether a path from the root may be read. A symlink in it is not followed."""
        folder, _, name = relative.rpartition("/")
        if name.startswith(".") or name in self._names_with_rules:
            return self.access(self.root / relative) is not Access.HIDDEN
        if folder not in self._shown_folders:  # It is asked about every file of a repository.
            self._shown_folders[folder] = self.access(self.root / folder) is not Access.HIDDEN
        return self._shown_folders[folder]

    @cached_property
    def _names_with_rules(self) -> set[str]:
        return {path.name for path in self.rules}

    @cached_property
    def _shown_folders(self) -> dict[str, bool]:
        return {}

    def rule(self, path: Path) -> Access | None:
        """Return the rule for exactly this path, ignoring its ancestors."""
        if path in self.rules:
            return self.rules[path]
        if path.name.startswith(".") and path.parent in self.dot_folders:
            shown = any(fnmatchcase(path.name, pattern) for pattern in self.dot_files)
            return None if shown or path in self.tracked else Access.HIDDEN
        return None

    def access(self, path: Path) -> Access:
        rules = (self.rule(above) for above in (path, *path.parents))
        return next((rule for rule in rules if rule is not None), Access.HIDDEN)

    def with_access(self, paths: Iterable[Path], access: Access) -> "Workspace":
        """Return a copy with at least `access` to `paths`. A masked path stays hidden."""
        rules, aliases = dict(self.rules), dict(self.aliases)
        wider = replace(self, rules=rules, aliases=aliases)
        for path in sorted(paths):
            # An agent could create a symlink here, so following one must not grant access.
            agent_writable = path.is_relative_to(self.root) or wider.access(path) is Access.WRITE
            real = path if agent_writable else Path(os.path.realpath(path))
            if wider.access(real) < access and rules.get(real) is not Access.HIDDEN:
                rules[real] = access
            if real != path:
                aliases[path] = real
        return wider

    def within(self, ceiling: "Workspace") -> "Workspace":
        """Return a copy that allows only what `ceiling` also allows."""
        paths = {*self.rules, *ceiling.rules}
        shown = self.dot_files
        if ceiling.dot_folders and "*" not in ceiling.dot_files:
            shown = tuple(name for name in ceiling.dot_files if name in shown or "*" in shown)
        bounded = self
        if ceiling.sandboxed:
            bounded = replace(
                self,
                sandboxed=True,
                network=ceiling.network and (self.network or not self.sandboxed),
                egress=self._egress_within(ceiling),
                passthrough=tuple(name for name in self.passthrough if name in ceiling.passthrough),
            )
        return replace(
            bounded,
            rules={path: min(self.access(path), ceiling.access(path)) for path in paths},
            dot_folders=(*self.dot_folders, *ceiling.dot_folders),
            dot_files=shown,
            tracked=frozenset(
                path
                for path in self.tracked | ceiling.tracked
                if Access.HIDDEN not in (self.rule(path), ceiling.rule(path))
            ),
        )

    def _egress_within(self, ceiling: "Workspace") -> Egress | None:
        if self.network or not self.sandboxed:
            return ceiling.egress
        if self.egress and ceiling.egress:
            return self.egress.within(ceiling.egress)
        return self.egress if ceiling.network else None

    def confined(self) -> "Workspace":
        """Return a sandboxed copy with no outside paths, network or environment variables."""
        rules = {path: rule for path, rule in self.rules.items() if path.is_relative_to(self.root)}
        rules |= {path: self.access(path) for path in (self.root, self.cwd)}
        rules |= {path: rule for path, rule in self.rules.items() if rule is Access.HIDDEN}
        offline = replace(self, network=False, egress=None)
        return replace(offline, rules=rules, aliases={}, sandboxed=True, passthrough=())

    def resolve(self, path: str, need: Access = Access.READ, *, follow: bool = True) -> Path:
        """Return the real path, or raise if access is denied.

        With `follow=False`, a symlink in the last component is not resolved. Open the result
        without following symlinks, because one may have been created since this check.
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

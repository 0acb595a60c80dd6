"""Makes git work in a sandbox that hides some of the repository's files.

To git a hidden folder looks empty and a hidden file looks like a device. So those that it tracks
get the skip-worktree flag while a command runs, and the others are ignored.
"""

import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from files.workspace.access import Access, Workspace

# The last command to end clears the flags, so that they do not stay in a person's own repository.
# Those that were set before must stay, so the ones set here are listed in a file.
_SCRIPT = """
root=$1 paths=$2; shift 2
ours=$(git -C "$root" rev-parse --absolute-git-dir 2> /dev/null)/omnigent-flags
pick() {
  xargs -0r git -C "$root" --literal-pathspecs ls-files -tz -- < "$2" |
    sed -zn "s/^$1 //p" > /tmp/.hidden-paths
}
flag() {
  [ -s /tmp/.hidden-paths ] || return 0
  for attempt in 1 2 3 4 5; do
    git -C "$root" update-index "$1" -z --stdin < /tmp/.hidden-paths && return 0
    sleep 0.1
  done
  return 1
}
exec 9< "$root/.git"
{
  flock -s 9
  pick H "$paths" && cat /tmp/.hidden-paths >> "$ours"
  flag --skip-worktree
} 2> /dev/null
"$@" 9<&-
status=$?
{ flock -xn 9 && pick S "$ours" && flag --no-skip-worktree && rm "$ours"; } 2> /dev/null
exit $status
"""
_CONFIG = """\
[user]
name = Omnigent
email = agents@omnigent.invalid
[safe]
directory = *
[core]
excludesFile = "{}"
"""
_ATTACHMENTS = f"**/attachments/{'[0-9a-f]' * 8}/"


def prepare(
    workspace: Workspace, rules: Mapping[Path, Access], argv: Sequence[str]
) -> tuple[Workspace, Sequence[str], dict[str, str]]:
    """Return the workspace, the arguments and the variables for a sandboxed command."""
    root, git = workspace.root, workspace.root / ".git"
    access = workspace.access(git)
    if access is Access.HIDDEN or not git.exists():
        return workspace, argv, {}
    hidden = sorted(
        str(path.relative_to(root))
        for path, rule in rules.items()
        if rule is Access.HIDDEN and root in path.parents
    )
    listed = b"".join(os.fsencode(path) + b"\0" for path in hidden)
    folder = workspace.tree.path / "git" / hashlib.sha256(bytes(root) + listed).hexdigest()[:16]

    def fill(draft: Path) -> None:
        literal = (re.sub(r"([\\*?\[ ])", r"\\\1", path).replace("\n", "?") for path in hidden)
        patterns = [_ATTACHMENTS, *(f"/{path}" for path in literal)]
        (draft / "ignore").write_bytes(os.fsencode("\n".join(patterns)))
        (draft / "hidden").write_bytes(listed)
        (draft / "config").write_text(
            _CONFIG.format(re.sub(r'(["\\])', r"\\\1", f"{folder}/ignore"))
        )

    workspace.tree.once(folder, fill, lock="git")  # The caller may be filling another folder.
    workspace = workspace.with_access([folder], Access.READ)
    outside = {path: min(rule, access) for path, rule in workspace.git_folders.items()}
    workspace = replace(workspace, rules={**outside, **workspace.rules})
    if hidden and access is Access.WRITE:
        argv = ["/bin/sh", "-c", _SCRIPT, "sh", str(root), str(folder / "hidden"), *argv]
    return workspace, argv, {"GIT_CONFIG_SYSTEM": str(folder / "config")}

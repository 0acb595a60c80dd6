"""The bubblewrap command line that holds a program to a workspace's rules."""

import os
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from files.workspace.access import Access, Workspace
from files.workspace.process import NO_SANDBOX, Command, inherited
from omnigent.core.errors import Unavailable

PYTHON = (Path(sys.prefix), Path(sys.base_prefix))

# Of /etc, only what programs need: the rest holds the machine's and other services' secrets.
_SYSTEM = [
    *(Path("/", name) for name in ("usr", "bin", "sbin", "lib", "lib32", "lib64")),
    *(
        path
        for pattern in (
            *("alternatives", "ld.so.*", "passwd", "group", "localtime", "os-release", "fonts"),
            *("hosts", "resolv.conf", "nsswitch.conf", "protocols", "services", "mime.types"),
            *("ssl/certs", "ssl/openssl.cnf", "pki/ca-trust", "pki/tls/certs", "java*"),
        )
        for path in Path("/etc").glob(pattern)
    ),
]
_FRESH = {Path("/proc"): "--proc", Path("/dev"): "--dev", Path("/tmp"): "--tmpfs"}
_ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": "/tmp", "LANG": "C.UTF-8"}


def command(
    workspace: Workspace,
    argv: Sequence[str],
    *,
    env: Mapping[str, str] | None = None,
    readable: Sequence[Path] = (),
    writable: Sequence[Path] = (),
    network: bool = False,
) -> Command:
    """How to run `argv` in the workspace. Paths are the same inside and outside.

    The keywords add what the program itself needs to what its agent is allowed.
    """
    env = {**inherited(workspace.passthrough), **(env or {})}
    if not workspace.sandboxed:
        return Command(argv, inherited() | env, workspace.cwd)
    if not (bwrap := shutil.which("bwrap")):
        raise Unavailable(f"There is no sandbox on this machine. {NO_SANDBOX}")
    workspace = workspace.granting([*_SYSTEM, *readable], Access.READ)
    workspace = workspace.granting(writable, Access.WRITE)
    options = [
        *("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"),
        *(["--share-net"] if network or workspace.network else []),
        *_mounts(workspace),
        *("--chdir", str(workspace.cwd)),
    ]
    pinned = "--bind-fd" in options or "--ro-bind-fd" in options
    pin = [sys.executable, "-IS", str(Path(__file__).with_name("pin.py"))] if pinned else []
    return Command([*pin, bwrap, *options, "--", *argv], _ENVIRONMENT | env, Path("/"), True)


def _mounts(workspace: Workspace) -> Iterator[str]:
    """Outer paths first, since a later mount covers an earlier one."""
    rules = _rules(workspace)
    emptied = []
    for path in sorted({*rules, *_FRESH}):
        name = str(path)
        if path in _FRESH and not rules.get(path):
            yield from (_FRESH[path], name)
        elif not os.path.exists(name) or os.path.realpath(name) != name:  # noqa: PTH110
            continue
        elif rules[path] is not Access.HIDDEN:
            option = "--bind" if rules[path] is Access.WRITE else "--ro-bind"
            exposed = workspace.root in path.parents or workspace.access(path.parent) > Access.READ
            yield from (f"{option}-fd" if exposed else option, name, name)
        elif workspace.access(path.parent) is Access.HIDDEN:
            continue
        elif path.is_dir():
            emptied.append(name)
            yield from ("--tmpfs", name)
        else:
            yield from ("--ro-bind", "/dev/null", name)
    for link, target in workspace.aliases.items():
        if workspace.access(link.parent) is Access.HIDDEN:
            yield from ("--symlink", str(target), str(link))
    for name in (*emptied, "/"):  # Else a write there would seem to work, and be lost.
        yield from ("--remount-ro", name)


def _rules(workspace: Workspace) -> dict[Path, Access]:
    rules = dict(workspace.rules)
    for folder in workspace.dot_folders:
        for path in folder.glob(".*"):
            if workspace.rule(path) is Access.HIDDEN:
                rules[path] = Access.HIDDEN
    # Renaming a folder would carry what is hidden in it out from under its rule. A mount stays put.
    for path in [path for path, access in rules.items() if access is Access.HIDDEN]:
        for above in path.parents:
            if workspace.access(above) is Access.WRITE:
                rules[above] = Access.WRITE
    return rules

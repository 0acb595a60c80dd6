"""Builds the bubblewrap command line that enforces a workspace's rules."""

import os
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from files.workspace import git_view, resource_limits
from files.workspace.access import Access, Workspace
from files.workspace.process import NO_SANDBOX, Command, inherited
from omnigent.core.errors import Unavailable

PYTHON = (Path(sys.prefix), Path(sys.base_prefix))
SHIM = Path(__file__).resolve().with_name("shim.py")
SHIM_NEEDS = (Path(sys.base_prefix), SHIM)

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
_PRIVATE_MOUNTS = (Path("/proc"), Path("/dev"), Path("/tmp"))
_ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": "/tmp", "LANG": "C.UTF-8"}


def command(
    workspace: Workspace,
    argv: Sequence[str],
    *,
    env: Mapping[str, str] | None = None,
    readable: Sequence[Path] = (),
    writable: Sequence[Path] = (),
    network: bool = False,
    limit_memory: bool = True,
) -> Command:
    """Return the command that runs `argv` in the sandbox, where paths are the same as outside.

    The keyword arguments add what the program itself needs to what its agent is allowed.
    """
    env = {**inherited(workspace.passthrough), **(env or {})}
    if not workspace.sandboxed:
        return Command(argv, inherited() | env, workspace.cwd)
    if not (bwrap := shutil.which("bwrap")):
        raise Unavailable(f"There is no sandbox on this machine. {NO_SANDBOX}")
    workspace, argv, for_git = git_view.prepare(workspace, _rules(workspace), argv)
    env = for_git | env
    proxy = None
    if workspace.egress:
        from files.egress.proxy import PORT, Proxy  # Slow to import.

        proxy = Proxy(workspace.egress)
        argv = [*shim("listen", str(proxy.socket), str(PORT)), *argv]
        readable = [*readable, *SHIM_NEEDS, proxy.folder]
        env |= proxy.environment(env.get("NO_PROXY", ""))
    workspace = workspace.with_access([*_SYSTEM, *readable], Access.READ)
    workspace = workspace.with_access(writable, Access.WRITE)
    options = [
        *("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"),
        *(["--share-net"] if network or workspace.network else []),
        *_mounts(workspace),
        *("--chdir", str(workspace.cwd)),
    ]
    pin = shim("pin") if "--bind-fd" in options or "--ro-bind-fd" in options else []
    argv = [*resource_limits.prlimit(memory=limit_memory), *argv]
    return Command([*pin, bwrap, *options, "--", *argv], _ENVIRONMENT | env, Path("/"), True, proxy)


def shim(*args: str) -> list[str]:
    """The command line of a function in `shim.py`. A sandbox needs `SHIM_NEEDS` to run it."""
    return [str(Path(sys.executable).resolve()), "-IS", str(SHIM), *args]


def _mounts(workspace: Workspace) -> Iterator[str]:
    """Outer paths first, since a later mount covers an earlier one."""
    rules = _rules(workspace)
    emptied = []
    for path in sorted({*rules, *_PRIVATE_MOUNTS}):
        name = str(path)
        if path in _PRIVATE_MOUNTS and not rules.get(path):
            yield from _private_mount(name)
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


def _private_mount(name: str) -> list[str]:
    if name == "/dev":  # It is held in memory too, and has no size option.
        return ["--dev", name, *resource_limits.tmpfs("/dev/shm"), "--remount-ro", name]
    return resource_limits.tmpfs(name) if name == "/tmp" else ["--proc", name]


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

"""Fetches from a repository, and pushes a new branch to it."""

import base64
import os
import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from files.git import checkouts
from files.git.store import Store, program
from files.workspace import disk, process
from omnigent.core.abort import Abort, Aborted
from omnigent.core.errors import Conflict, Forbidden, Invalid, TooLarge

MAX_SECONDS = 300
_START = "refs/start"

# Stricter than any URL parser, so that git and this module cannot read different hosts.
_URL = re.compile(
    r"(?P<scheme>https?|git)://(?P<host>[\w.-]+|\[[0-9a-f:.]+\])(:(?P<port>\d{1,5}))?"
    r"(/[\w.~%+@:=,/-]*)?",
    re.ASCII | re.IGNORECASE,
)
_NETWORK_VARIABLES = ("GIT_SSL_CAINFO", "SSL_CERT_FILE", "SSL_CERT_DIR")
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "HTTPS_PROXY", "no_proxy", "NO_PROXY")
_ADVICE = {
    "could not read Username": "It is private or does not exist. Name a stored secret that holds "
    "a valid token.",
    "returned error: 30": "The address redirects. Give the final one, which often ends in .git.",
    # Git's own advice is to change its global configuration, which the server does not read.
    "dubious ownership": "It belongs to another user, so git refuses to read it. Name a clone that "
    "belongs to the user who runs the server.",
    "mismatched algorithms": "It uses SHA-256 object ids, and only SHA-1 is supported.",
}


@dataclass(frozen=True)
class Remote:
    url: str
    trusted: bool  # An admin's: it may be a local path or a private address.
    token: str | None = field(default=None, repr=False)  # Or `USER:TOKEN`.

    @property
    def local_path(self) -> Path | None:
        if self.url.startswith("file:///"):
            return Path(unquote(self.url.removeprefix("file://")))
        return Path(self.url) if self.url.startswith("/") else None

    def check(self) -> None:
        """Raises unless this user may use the address. It makes no request."""
        if self.local_path:
            if not self.trusted:
                raise Forbidden("Only an admin may name a repository by a path on the server.")
        elif re.match(r"https?://[^/]*@", self.url, re.IGNORECASE):
            raise Invalid("The repository's URL has a user or password. Use a stored secret.")
        elif not (parts := _URL.fullmatch(self.url)):
            raise Invalid(
                "A repository is an https:// URL or, for an admin, an absolute path on the server. "
                "SSH is not supported."
            )
        elif not self.trusted and parts["scheme"].lower() == "git":
            raise Forbidden("Only an admin may use a git:// URL. Use https://.")
        elif not self.trusted and self.token and parts["scheme"].lower() != "https":
            raise Forbidden("A secret is sent only to an https:// URL.")

    def run(self, store: Store, doing: str, *arguments: str, abort: Abort | None = None) -> str:
        command = process.Command([program(), *arguments], self._environment(store), Path("/"))
        done = process.run(command, MAX_SECONDS, abort or Abort())
        if done.exit_code == 0:
            return done.stdout
        cause = " ".join(done.stderr.split())
        if done.exit_code is None:
            cause = f"It took more than {MAX_SECONDS} seconds."
        for secret in filter(None, (self._credentials, self.token, self._password)):
            cause = cause.replace(secret, "***")
        cause = next((advice for sign, advice in _ADVICE.items() if sign in cause), cause[:500])
        raise Invalid(f"Cannot {doing} {self.url}: {cause}", code="repository_failed")

    @property
    def _password(self) -> str | None:
        return self.token and self.token.split(":", 1)[-1]

    @property
    def _credentials(self) -> str | None:
        if not self.token:
            return None
        pair = self.token if ":" in self.token else f"x-access-token:{self.token}"
        return base64.b64encode(pair.encode()).decode()

    def _environment(self, store: Store) -> dict[str, str]:
        """The token goes in the environment, which other users of the machine cannot list."""
        self.check()
        config = {"fetch.unpackLimit": "1"}
        if self.token:
            config["http.extraHeader"] = f"Authorization: Basic {self._credentials}"
        if self.token or not self.trusted:
            config["http.followRedirects"] = "false"
        if not self.trusted:
            config["http.curloptResolve"] = self._pinned_address()
        env = process.inherited([*_NETWORK_VARIABLES, *(_PROXY_VARIABLES if self.trusted else ())])
        if "SSL_CERT_FILE" in env:
            env.setdefault("GIT_SSL_CAINFO", env["SSL_CERT_FILE"])
        env["GIT_ALLOW_PROTOCOL"] = "file" if self.local_path else "http:https:git"
        env["GIT_CONFIG_COUNT"] = str(len(config))
        for index, (key, value) in enumerate(config.items()):
            env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        return store.environment | env

    def _pinned_address(self) -> str:
        """Git dials the addresses that were checked, whatever DNS answers later."""
        import httpcore2

        from omnigent.core import addresses  # Slow to import.

        parts = _URL.fullmatch(self.url)
        assert parts
        try:
            found = addresses.public_addresses(parts["host"].strip("[]"))
        except addresses.PrivateAddress as error:
            raise Forbidden(f"{error}, which only an admin may use for a repository.") from None
        except httpcore2.ConnectError as error:
            raise Invalid(str(error), code="repository_failed") from None
        port = int(parts["port"] or (443 if parts["scheme"].lower() == "https" else 80))
        listed = ",".join(f"[{each}]" if ":" in each else each for each in found)
        return f"*:{port}:{listed}"


def fetch(remote: Remote, ref: str | None, store: Store, max_bytes: int) -> tuple[str, str]:
    """Fetch a branch, a tag or a commit with its history. Returns the commit and a branch name."""
    if ref and not _is_ref_name(store, ref):
        raise Invalid(f"{ref[:200]!r} is not the name of a branch, a tag or a commit.")
    names = [ref, f"refs/heads/{ref}", f"refs/tags/{ref}"] if ref else ["HEAD"]
    listing = remote.run(store, "clone", "ls-remote", "--symref", "--", remote.url, *names)
    rows = _rows(listing)
    found = next((name for name in names if any(row[-1] == name for row in rows)), None)
    if found:
        target = next(
            (row[0][5:] for row in rows if row[0][:5] == "ref: " and row[-1] == found), ""
        )
        _, is_branch, branch = (target or found).partition("refs/heads/")
        branch = branch if is_branch and _is_ref_name(store, branch) else "work"
        with _size_limit(remote, store.path, max_bytes) as abort:
            _download(remote, f"{found}:{_START}", store, abort)
    elif ref and re.fullmatch("[0-9a-fA-F]{7,40}", ref):
        branch = "work"
        _download_commit(remote, ref, store, max_bytes)
    else:
        missing = f"no branch, tag or commit {ref}" if ref else "no commit on its default branch"
        raise Invalid(f"{remote.url} has {missing}.", code="repository_failed")
    commit = _find_commit(remote, ref, store, _START)
    _check_files(remote, store, commit, max_bytes)
    return commit, branch


def _download(remote: Remote, refspec: str, store: Store, abort: Abort) -> None:
    options = ("--quiet", "--no-tags", "--no-recurse-submodules", "--update-shallow")
    remote.run(store, "clone", "fetch", *options, "--", remote.url, refspec, abort=abort)
    (store.path / "FETCH_HEAD").unlink(missing_ok=True)


def _download_commit(remote: Remote, ref: str, store: Store, max_bytes: int) -> None:
    """Only the branches can resolve a short id. They have newer commits, so they are kept apart."""
    with tempfile.TemporaryDirectory(dir=store.path.parent) as folder:
        branches = Store(Path(folder)).create()
        with _size_limit(remote, branches.path, max_bytes) as abort:
            _download(remote, "refs/heads/*:refs/heads/*", branches, abort)
        branches.run("update-ref", _START, _find_commit(remote, ref, branches, ref))
        with _size_limit(remote, store.path, max_bytes) as abort:
            _download(Remote(folder, trusted=True), f"{_START}:{_START}", store, abort)


def _find_commit(remote: Remote, ref: str | None, store: Store, revision: str) -> str:
    verify = ("rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}")
    if commit := store.run(*verify, ok=(0, 1)).decode().strip():
        return commit
    raise Invalid(f"{remote.url} has no commit {ref} on a branch.", code="repository_failed")


def push(remote: Remote, store: Store, commit: str, start: str, branch: str) -> None:
    """Create a branch. If the repository has it already, it must be at this commit."""
    if not _is_ref_name(store, branch) or branch == "HEAD" or branch.startswith("refs/"):
        raise Invalid(f"{branch[:200]!r} is not a valid name for a branch.")
    ref = f"refs/heads/{branch}"
    listing = remote.run(store, "push to", "ls-remote", "--heads", "--", remote.url)
    for existing, name in _rows(listing):
        if (existing, name) == (commit, ref):
            return
        if f"{name}/".startswith(f"{ref}/") or ref.startswith(f"{name}/"):
            taken = name.removeprefix("refs/heads/")
            raise Conflict(f"The repository already has a branch {taken}. Choose another name.")
    if path := remote.local_path:  # `git push` would run its hooks here, outside the sandbox.
        git_folder = _local_git_folder(path)
        if (git_folder / "HEAD").read_text().strip() == f"ref: {ref}":
            raise Conflict(f"{branch} is checked out in {path}. Choose another name.")
        checkouts.add_branch(store, git_folder, branch, commit, start)
    else:
        only_if_new = f"--force-with-lease={ref}:"
        remote.run(store, "push to", "push", "-q", only_if_new, "--", remote.url, f"{commit}:{ref}")


def _rows(listing: str) -> list[list[str]]:
    """Of `ls-remote`. A ref's name may have characters at which `splitlines` would break."""
    return [row.split("\t") for row in listing.split("\n") if row]


def _local_git_folder(path: Path) -> Path:
    for folder in (path.resolve() / ".git", path.resolve()):
        if (folder / "objects").is_dir() and (folder / "HEAD").is_file():
            return folder
    raise Invalid(f"Cannot push to {path}: it is not a main checkout or a bare repository.")


def _is_ref_name(store: Store, name: str) -> bool:
    if name.startswith(("-", "+")) or "\0" in name:
        return False
    printed = store.run("check-ref-format", "--normalize", f"refs/heads/{name}", ok=(0, 1))
    return printed.decode().removesuffix("\n") == f"refs/heads/{name}"


def _too_large(remote: Remote, max_bytes: int) -> TooLarge:
    return TooLarge(
        f"{remote.url} is larger than the limit of {max_bytes // 2**20:,} MiB. "
        "An admin can raise OMNIGENT_MAX_CLONE_MIB."
    )


@contextmanager
def _size_limit(remote: Remote, folder: Path, max_bytes: int) -> Iterator[Abort]:
    """Yield an abort that is triggered once the folder holds too much."""
    abort, ended = Abort(), threading.Event()

    def is_over() -> bool:
        total = 0
        for above, _, names in os.walk(folder):
            for name in names:
                with suppress(FileNotFoundError):
                    total += Path(above, name).stat().st_size
        return total > max_bytes

    def watch() -> None:
        while not ended.wait(0.2):
            if is_over():
                abort.trigger()

    threading.Thread(target=watch, daemon=True).start()
    try:
        with suppress(Aborted):
            yield abort
    finally:
        ended.set()
    if abort.triggered or is_over():
        raise _too_large(remote, max_bytes)


def _check_files(remote: Remote, store: Store, commit: str, max_bytes: int) -> None:
    """A small download can unpack to any number of files, so the listing is bounded too."""
    argv = [program(), "ls-tree", "-r", "-t", "--format=%(objectsize)", commit]
    command = process.Command(argv, store.environment, Path("/"))
    done = process.run(command, MAX_SECONDS / 10, Abort())
    sizes = done.stdout.split()
    if done.exit_code is None or len(sizes) > disk.MAX_ENTRIES:
        raise TooLarge(f"{remote.url} has more than {disk.MAX_ENTRIES:,} files and folders.")
    if sum(int(size) for size in sizes if size.isdigit()) > max_bytes:
        raise _too_large(remote, max_bytes)

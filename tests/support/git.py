"""Real git repositories, and an HTTP server for them."""

import base64
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.processes import need

CODER = {"sandbox": {"write_paths": ["."], "cwd_allow_hidden": [".git"]}}
ENV = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}


def git(folder, *arguments, stdin=None):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    command = [need("git"), "-C", folder, *identity, *arguments]
    done = subprocess.run(command, input=stdin, env=ENV, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return os.fsdecode(done.stdout).strip()


def write(folder, files):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content if isinstance(content, bytes) else content.encode())


def commit(folder, files):
    """Add a commit to a repository, which is made if it is missing."""
    folder.mkdir(exist_ok=True)
    if not (folder / ".git").exists():
        git(folder, "init", "-q", "-b", "trunk")
    write(folder, files)
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "A commit")
    return folder


def contents(folder, with_git=False):
    """Each file's bytes and whether it is executable, and each link's target."""
    found = {}
    for path in folder.rglob("*"):
        name = path.relative_to(folder)
        if with_git or name.parts[0] != ".git":
            if path.is_symlink():
                found[str(name)] = path.readlink()
            elif path.is_file():
                found[str(name)] = path.read_bytes(), bool(path.stat().st_mode & 0o100)
    return found


def patch_of(session, **params):
    answer = session.api.get(f"{session.path}/patch", params=params)
    assert answer.status_code == 200, answer.text
    return answer.content


def patched(source, target, patch):
    """A new clone with the patch applied."""
    git(source, "clone", "-q", source, target)
    git(target, "apply", stdin=patch)
    return target


def http_backend(folder, request, body):
    """Git's answer to a request for a repository in `folder`: headers, a blank line and a body."""
    path, _, query = request.path.partition("?")
    env = ENV | {
        "GIT_PROJECT_ROOT": str(folder),
        "GIT_HTTP_EXPORT_ALL": "1",
        "REMOTE_USER": "user",
        "REQUEST_METHOD": request.command,
        "PATH_INFO": path,
        "QUERY_STRING": query,
        "CONTENT_TYPE": request.headers.get("Content-Type", ""),
    }
    return subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True).stdout


class GitServer(ThreadingHTTPServer):
    """Serves the repositories in a folder with `git http-backend`, to those who have the token."""

    def __init__(self, folder, token):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.token, self.paths = folder, token, []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        given = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
        if self.path.startswith("/moved"):
            return self._answer(301, b"Location: /source/info/refs?service=git-upload-pack\r\n\r\n")
        if given.decode().partition(":")[2] != self.server.token:
            return self._answer(401, b"WWW-Authenticate: Basic\r\n\r\n")
        return self._answer(200, http_backend(self.server.folder, self, body))

    def do_POST(self):
        self.do_GET()

    def _answer(self, status, rest):
        self.wfile.write(b"HTTP/1.0 %d -\r\n%b" % (status, rest))

    def log_message(self, *arguments):
        pass

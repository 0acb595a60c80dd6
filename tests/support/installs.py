"""Installing the product with pip, from a copy of the working tree that is then deleted."""

import shutil
import subprocess
from contextlib import contextmanager

from tests.support.processes import ROOT, need
from tests.support.servers import plain_environment


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Installed:
    """A virtual environment that starts empty. Calling it runs its `omnigent` command."""

    def __init__(self, folder, python):
        self.folder, self.program = folder, folder / "env/bin/omnigent"
        self.env = plain_environment() | {"XDG_DATA_HOME": str(folder), "PYTHONPATH": ""}
        run(python, "-m", "venv", folder / "env")

    def __call__(self, *arguments):
        return run(self.program, *arguments, cwd=self.folder, env=self.env)

    def pip(self, *arguments):
        return run(self.folder / "env/bin/pip", *arguments)

    def from_wheel(self):
        with self._source() as source:
            self.pip("wheel", "--no-deps", "--wheel-dir", self.folder, source)
        (self.wheel,) = self.folder.glob("*.whl")
        self.pip("install", "--no-compile", self.wheel)
        return self

    def from_git(self):
        author = ("-c", "user.name=test", "-c", "user.email=test@example.com")
        with self._source() as source:
            for step in (["init"], ["add", "."], [*author, "commit", "-m", "All"]):
                run(need("git"), *step, cwd=source)
            self.pip("install", "--no-compile", f"git+{source.as_uri()}")
        return self

    @contextmanager
    def with_extras(self, extras):
        """The wheel's extras for the block. What they brought is uninstalled afterwards."""
        before = self._packages()
        self.pip("install", "--no-compile", f"{self.wheel}[{extras}]")
        try:
            yield
        finally:
            self.pip("uninstall", "--yes", *self._packages() - before)

    def _packages(self):
        return {line.partition("==")[0] for line in self.pip("list", "--format=freeze").split()}

    @contextmanager
    def _source(self):
        source = self.folder / "source"
        shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".git", ".venv", ".*_cache"))
        yield source
        shutil.rmtree(source)

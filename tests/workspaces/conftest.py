import pytest

from files.workspace import process, sandbox
from files.workspace.tree import TreeFolder
from omnigent.core.abort import Abort
from sessions_app.agents.spec import OsEnv
from sessions_app.workspaces.layout import prepare_workspace


@pytest.fixture
def secret(tmp_path):
    """A file in the data folder, beside the trees."""
    (tmp_path / "data").mkdir(exist_ok=True)
    (tmp_path / "data/token").write_text("hunter2")
    return tmp_path / "data/token"


@pytest.fixture
def make(secret):
    def make(*, tree="tree", session="s", folder=None, env=None, **keys):
        os_env = OsEnv(sandbox={"write_paths": ["."], **keys}, **(env or {}))
        return prepare_workspace(
            TreeFolder(secret.parent / tree), session, os_env, folder, [secret.parent]
        )

    return make


@pytest.fixture
def workspace(make):
    return make()


@pytest.fixture
def sh(bubblewrap):
    def sh(workspace, script, timeout=60, abort=None, **options):
        return process.run(
            sandbox.command(workspace, ["bash", "-c", script]), timeout, abort or Abort(), **options
        )

    return sh

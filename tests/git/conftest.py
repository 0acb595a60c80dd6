import pytest

from tests.support.git import commit

FILES = {
    "app.py": "one\ntwo\nthree\nfour\nfive\nsix\nseven\n",
    "old.txt": "old\n",
    "keys/prod": "hunter2\n",
    ".github/ci.yml": "on: push\n",
    ".editorconfig": "root = true\n",
    ".gitignore": "*.log\n",
}


@pytest.fixture
def source(tmp_path, bubblewrap):
    return commit(tmp_path / "source", FILES)


@pytest.fixture
def repository(source):
    return {"url": str(source)}

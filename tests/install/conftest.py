"""Environments that pip has installed the product into."""

import sys

import pytest

from tests.support.installs import Installed


def pytest_addoption(parser):
    parser.addoption(
        "--wheel-python", default=sys.executable, help="the Python to install the wheel with"
    )


@pytest.fixture(scope="session")
def wheel_install(request, tmp_path_factory):
    python = request.config.getoption("--wheel-python")
    return Installed(tmp_path_factory.mktemp("wheel"), python).from_wheel()


@pytest.fixture(scope="session")
def git_install(tmp_path_factory):
    return Installed(tmp_path_factory.mktemp("git"), sys.executable).from_git()


@pytest.fixture(params=["wheel", "git"])
def omnigent(request):
    """With no extras."""
    return request.getfixturevalue(f"{request.param}_install")

"""Where the CEL library has no wheel, the product installs and refuses only CEL policies."""

import os
import sys
from contextlib import closing
from importlib.metadata import PathDistribution
from zipfile import Path as ZipPath

import pytest
from packaging.requirements import Requirement

from omnigent import __version__
from tests.support.installs import run
from tests.support.policies import declared
from tests.support.processes import ROOT
from tests.support.servers import Server

pytestmark = pytest.mark.timeout(900)

CEL = "cel-expr-python"


def required(wheel, python_version):
    metadata = PathDistribution(ZipPath(wheel, f"omnigent_django-{__version__}.dist-info/"))
    environment = {"python_version": python_version, "extra": ""}
    requirements = map(Requirement, metadata.requires)
    return {r.name for r in requirements if not r.marker or r.marker.evaluate(environment)}


def test_python_3_15_needs_everything_but_cel(wheel_install):
    assert required(wheel_install.wheel, "3.14") - required(wheel_install.wheel, "3.15") == {CEL}


@pytest.mark.skipif(sys.platform != "linux", reason="manylinux wheels are for Linux")
def test_a_linux_without_manylinux_wheels_needs_everything_but_cel(wheel_install, tmp_path):
    # PEP 600's way for a Linux to say that it cannot run them, which is true of Alpine.
    (tmp_path / "_manylinux.py").write_text("def manylinux_compatible(*_):\n    return False\n")
    env = os.environ | {"PYTHONPATH": str(tmp_path)}

    run(sys.executable, "-m", "uv", "build", "--wheel", "--out-dir", tmp_path, ROOT, env=env)

    (wheel,) = tmp_path.glob("*.whl")
    assert required(wheel_install.wheel, "3.11") - required(wheel, "3.11") == {CEL}


@pytest.fixture
def server(wheel_install, tmp_path):
    wheel_install.pip("uninstall", "--yes", CEL)
    with closing(Server(tmp_path, env={"PYTHONPATH": ""})) as server:
        server.program, server.source = [wheel_install.program], tmp_path
        yield server.start()
    wheel_install.pip("install", "--no-compile", wheel_install.wheel)


def test_only_a_cel_policy_is_refused(api, actor):
    rule = declared("cel.cel_policy", expression="null")

    refused = api.upload(actor(policies={"rule": rule}).file)

    assert refused.status_code == 400
    assert f"lacks the package {CEL}" in refused.json()["error"]["message"]
    assert api.start(actor().says("Hello.").file).ask("Hi.") == "Hello."

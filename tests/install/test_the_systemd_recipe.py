"""The recipe in docs/guides/deploy-for-a-team.md, with the test standing in for systemd."""

import re
import shlex
from configparser import ConfigParser
from pathlib import Path

from tests.support.api import Api
from tests.support.installs import run
from tests.support.manual import page
from tests.support.processes import Process, free_port


def test_the_login_command_gives_a_link_that_the_service_accepts(wheel_install, tmp_path):
    blocks = re.findall(r"```sh[^\n]*\n(.*?)```", page("guides/deploy-for-a-team.md"), re.DOTALL)
    (script,) = [block for block in blocks if "[Service]" in block]
    for folder in ("etc/systemd/system", "usr/local/bin", "opt"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "opt/omnigent").symlink_to(wheel_install.folder / "env")
    run("sh", "-ec", re.sub(r"/(etc|usr|opt|var)/", rf"{tmp_path}/\1/", script))

    unit = ConfigParser()
    unit.read(tmp_path / "etc/systemd/system/omnigent.service")
    with Path(unit["Service"]["EnvironmentFile"]).open("r+") as file:
        settings = dict(line.split("=", 1) for line in shlex.split(file.read(), comments=True))
        settings["OMNIGENT_PORT"] = str(free_port())
        file.write(f"OMNIGENT_PORT={settings['OMNIGENT_PORT']}\n")
    command = shlex.split(unit["Service"]["ExecStart"])
    service = Process(command, tmp_path / "log", wheel_install.env | settings, tmp_path)
    try:
        url = service.wait_for(r"Serving on (\S+),")[1]
        link = run(tmp_path / "usr/local/bin/omnigent", "login", env=wheel_install.env).strip()
        with Api(url, {}) as browser:
            browser.get(link, follow_redirects=True)
            assert browser.get("/v1/me").json()["is_admin"]
    finally:
        service.stop()

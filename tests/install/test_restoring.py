"""`restore` keeps an archive inside the data folder, also on a Python with no tar filters."""

import stat
import subprocess
import tarfile

import pytest


def entry(name, type_=tarfile.REGTYPE, target="", mode=0o644):
    member = tarfile.TarInfo(name)
    member.type, member.linkname, member.mode = type_, str(target), mode
    return member


@pytest.fixture(scope="module")
def backup(wheel_install, tmp_path_factory):
    folder = tmp_path_factory.mktemp("backup")
    wheel_install("token", "--data-dir", folder / "data")
    wheel_install("backup", folder / "backup.tar.gz", "--data-dir", folder / "data")
    return folder / "backup.tar.gz"


@pytest.fixture
def restore(wheel_install, backup, tmp_path):
    """Restores a real backup, with more entries, into `data`."""

    def run(*entries):
        path = tmp_path / "changed.tar.gz"
        with tarfile.open(backup) as original, tarfile.open(path, "w:gz") as changed:
            for member in original:
                changed.addfile(member, original.extractfile(member))
            for member in entries:
                changed.addfile(member)
        command = [wheel_install.program, "restore", path, "--data-dir", tmp_path / "data"]
        return subprocess.run(command, env=wheel_install.env, capture_output=True, text=True)

    return run


def test_a_workspace_keeps_its_links_and_programs_but_no_setuid_bit(restore, tmp_path):
    ended = restore(
        entry("workspaces/one/script", mode=0o4755),
        entry("workspaces/one/same", tarfile.LNKTYPE, "workspaces/one/script", 0o4755),
        entry("workspaces/one/link", tarfile.SYMTYPE, tmp_path),
    )

    assert ended.returncode == 0, ended.stderr
    workspace = tmp_path / "data/workspaces/one"
    assert stat.S_IMODE((workspace / "script").stat().st_mode) == 0o755
    assert (workspace / "same").samefile(workspace / "script")
    assert (workspace / "link").readlink() == tmp_path


@pytest.mark.parametrize("way", ["parent", "absolute", "symlink", "symlinked folder", "hard link"])
def test_an_entry_that_leads_outside_is_refused(restore, tmp_path, way):
    outside = tmp_path / "outside"
    outside.write_text("Mine.")
    entries = {
        "parent": [entry("../../outside")],
        "absolute": [entry(str(outside))],
        "symlink": [entry("link", tarfile.SYMTYPE, outside), entry("link")],
        "symlinked folder": [entry("link", tarfile.SYMTYPE, tmp_path), entry("link/outside")],
        "hard link": [entry("link", tarfile.LNKTYPE, outside), entry("link")],
    }

    ended = restore(*entries[way])

    assert "leads outside the data folder" in ended.stderr
    assert outside.read_text() == "Mine."

import gzip
import io
import tarfile
import tracemalloc

import pytest

from omnigent.core.errors import Invalid
from sessions_app.agents.archive import pack, read_path, unpack
from tests.agents.writing import HEAD, config, spec_of


def tar(*names, mode="w", **attributes):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode=mode) as archive:
        for name in names:
            entry = tarfile.TarInfo(name)
            entry.size = 0 if attributes else 1
            for key, value in attributes.items():
                setattr(entry, key, value)
            archive.addfile(entry, io.BytesIO(b"x"))
    return data.getvalue()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


@pytest.mark.parametrize("mode", ["w", "w:gz", "w:bz2", "w:xz"])
def test_unpack_keeps_only_the_agents_files(mode):
    data = tar("./a.yaml", "./._a.yaml", "d/.DS_Store", ".env", "d//é.md", mode=mode)
    assert unpack(data) == {"a.yaml": b"x", "d/é.md": b"x"}


def test_pack_depends_only_on_the_files():
    files = {"b": b"2", "a/" + "語" * 100: b""}
    assert pack(files) == pack(dict(reversed(files.items())))
    assert pack(files)[4:8] == bytes(4)  # gzip's time stamp.
    assert unpack(pack(files)) == files


REFUSALS = [
    ("leads out", lambda: tar("a/../../b")),
    ("leads out", lambda: tar("/a")),
    ("leads out", lambda: tar("..\\a")),
    ("is a link", lambda: tar("a", type=tarfile.SYMTYPE, linkname="b")),
    ("is a link", lambda: tar("a", type=tarfile.LNKTYPE, linkname="b")),
    ("special file", lambda: tar("a", type=tarfile.FIFOTYPE)),
    ("twice", lambda: tar("a", "./a")),
    ("also has as a file", lambda: tar("a/b", "a")),
    ("UTF-8 path", lambda: tar("a\udcff")),
    ("UTF-8 path", lambda: tar("a" * 2000)),
    ("10,000 entries", lambda: tar("d", type=tarfile.DIRTYPE)[:512] * 10_001),
    ("zip file", lambda: b"PK\x03\x04"),
    ("not a tar", lambda: b""),
    ("not a tar", lambda: HEAD.encode()),
    ("damaged", lambda: tar("a", mode="w:gz")[:-5]),
    ("damaged", lambda: tar("a", pax_headers={"comment": "1" * 100_000})),
]


@pytest.mark.parametrize(("cause", "make"), REFUSALS)
def test_unsafe_archives_are_refused(cause, make):
    with pytest.raises(Invalid, match=cause):
        unpack(make())


def test_a_bomb_is_refused_in_little_memory():
    entry = tarfile.TarInfo("zeros")
    entry.size = 600 * 2**20
    bomb = gzip.compress(entry.tobuf()) + gzip.compress(bytes(2**20)) * 601
    tracemalloc.start()
    try:
        with pytest.raises(Invalid, match="larger than 100 MiB unpacked"):
            unpack(bomb)
        assert tracemalloc.get_traced_memory()[1] < 10 * 2**20
    finally:
        tracemalloc.stop()


def test_a_folder_its_config_and_its_archive_read_alike(tmp_path):
    files = {"config.yaml": config(), ".cursorrules": b"Rules", "skills/a/x.bin": b"\0"}
    litter = {".env": b"K=1", ".git/HEAD": b"", "tools/__pycache__/a.pyc": b""}
    write(tmp_path, {"team.tgz": pack(files)})
    write(tmp_path / "team", files | litter)
    for path in ("team", "team/config.yaml", "team.tgz"):
        assert read_path(tmp_path / path) == files


@pytest.mark.parametrize("name", ["lead.yaml", "config.yaml"])
def test_a_single_file_brings_only_the_instructions_that_it_names(tmp_path, name):
    text = HEAD + "instructions: p/lead.md\ntools: {a: {type: agent, instructions: ../outer.md}}"
    write(tmp_path, {"outer.md": b"Outer"})
    write(tmp_path / "team", {name: text.encode(), "p/lead.md": b"Text", "other.md": b""})
    files = read_path(tmp_path / "team" / name)
    assert len(files) == 2
    assert spec_of(files).prompt == "Text"


def test_a_link_out_of_the_folder_and_a_missing_path_are_named(tmp_path):
    write(tmp_path, {"outer": b"", "team/config.yaml": config()})
    (tmp_path / "team/link").symlink_to(tmp_path / "outer")
    with pytest.raises(Invalid, match="link: is not a regular file inside"):
        read_path(tmp_path / "team")
    with pytest.raises(Invalid, match="nope: cannot be read: No such file"):
        read_path(tmp_path / "nope")

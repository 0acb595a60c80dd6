import io
import json
from base64 import b64encode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from files.text import decode
from tests.support.api import ok
from tests.support.model import call
from tests.support.policies import declared
from tests.support.using import WRITABLE, use

ROW = "Zoë Müller;12,50 €\r\n"
SAVED = [
    (ROW, "cp1252", "text/csv"),
    (ROW, "cp1252", "text/csv; charset=windows-1252"),
    (ROW, "cp1252", "application/vnd.ms-excel"),
    (ROW, "cp1252", "text/csv; charset=ISO-8859-1"),
    (ROW, "cp1252", "text/csv; charset=utf-8"),
    (ROW, "utf-8", "text/csv; charset=ISO-8859-1"),
    (ROW, "utf-8", "text/csv; charset=nonsense"),
    ("\\x41 é", "cp1252", "text/csv; charset=unicode_escape"),
    (ROW, "utf-16", "text/csv"),
    (ROW, "utf-32", "text/csv"),
    ("\ufeff" + ROW, "utf-16-be", "text/csv; charset=windows-1252"),
    ("plain", "utf-16-le", "text/csv; charset=UTF-16LE"),
    ("Привет;мир", "cp1251", 'text/csv; charset="windows-1251"'),
    ("名前;年齢", "shift_jis", "text/csv; charset=Shift_JIS"),
]


def attached(session, *file):
    return {"type": "input_file", "file_id": ok(session.attach(*file))["id"]}


def test_the_model_reads_the_text_that_was_saved(api, actor):
    agent = actor(tools={"builtins": ["download_file"]})
    session = api.start(agent.file)
    blocks = [attached(session, "a.csv", text.encode(codec), type_) for text, codec, type_ in SAVED]
    expected = [text.removeprefix("\ufeff") for text, *_ in SAVED]

    session.ask("Read.", *blocks)
    sent = json.dumps(agent.requests[0].body)
    for block, text in zip(blocks, expected, strict=True):
        assert json.dumps(f"{block['file_id']})]\n{text}")[1:] in sent
    download = call("download_file", {"file_id": blocks[-1]["file_id"]})
    assert use(session, agent, download) == expected[-1:]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff"), min_size=1),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    st.sampled_from(["", "cp1252", "cp1251"]),
)
def test_unicode_is_never_misread(text, codec, charset):
    assert decode(text.encode(codec), charset).text == text


@pytest.mark.parametrize(
    ("data", "text", "encoding"),
    [
        (b"\x92" + ROW.encode(), "\ufffd" + ROW, "utf-8"),
        (b"\x81" + "é".encode(), "\ufffdé", "utf-8"),
        ("名前と年".encode()[:-1], "名前と\ufffd", "utf-8"),
        ("é".encode("utf-8-sig") + b"\xff\xff\xff", "é\ufffd\ufffd\ufffd", "utf-8"),
        # Its last two bytes are valid UTF-8 by chance.
        ("Für den „Fuß“".encode("cp1252"), "Für den „Fuß“", "windows-1252"),
    ],
)
def test_a_stray_byte_does_not_garble_the_rest_of_a_file(data, text, encoding):
    assert decode(data) == (text, encoding)


@pytest.mark.parametrize("codec", ["utf-16", "utf-32", "cp1252"])
def test_a_policy_reads_the_same_text(api, actor, codec):
    session = api.start(actor(policies={"pii": declared("safety.deny_pii_in_llm_request")}).file)
    block = attached(session, "staff.csv", "Zoë;123-45-6789\r\n".encode(codec))
    assert session.send("See", block)["reason"] == "PII detected (ssn)"


def test_any_text_file_is_accepted_and_no_binary_one(api, actor):
    session, binary = api.start(actor().file), "application/octet-stream"
    for name, codec in [("a.ps1", "utf-16"), ("b.NIM", "utf-8"), ("Justfile", "cp1252")]:
        file = ok(session.attach(name, ROW.encode(codec), binary))
        content = api.get(f"{session.path}/resources/files/{file['id']}/content").content
        assert content == ROW.encode(codec)
    assert session.attach("a.dat", b"\x7fELF\x02\x01\x00", binary).status_code == 415


def test_the_workspace_tools_read_other_encodings_and_never_mix_them(api, actor, bubblewrap):
    agent = actor(os_env=WRITABLE)
    session = api.start(agent.file)
    Image.new("RGB", (4, 4), "red").save(png := io.BytesIO(), "PNG")
    files = {"wide": "a\nthé\n".encode("utf-16"), "old": b"caf\xe9 tea", "shot": png.getvalue()}
    script = "; ".join(f"echo {b64encode(v).decode()} | base64 -d > {k}" for k, v in files.items())

    def edit(path, old, new):
        return call("sys_os_edit", {"path": path, "oldText": old, "newText": new})

    _, wide, mixed, halved, plain, old, shot = use(
        session,
        agent,
        call("sys_os_shell", {"command": script}),
        call("sys_os_read", {"path": "wide", "offset": 2}),
        edit("old", "tea", "thé"),
        edit("wide", "a", "b"),
        edit("old", "tea", "tee"),
        call("sys_os_read", {"path": "old"}),
        call("sys_os_read", {"path": "shot"}),
    )
    assert wide["content"] == "thé\n"
    assert "is not UTF-8" in mixed["error"]
    assert "is not UTF-8" in halved["error"]
    assert plain["replacements"] == 1
    assert old["content"] == "café tee"
    assert old["encoding"] == "windows-1252"
    assert shot["content_type"] == "image/png"
    assert b64encode(files["shot"]).decode() in json.dumps(agent.requests[-1].body)

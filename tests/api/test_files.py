"""A session's files."""

import pytest

from tests.support.api import ok

pytestmark = pytest.mark.both_modes


@pytest.fixture
def session(api, actor):
    return api.start(actor().file)


@pytest.mark.parametrize(
    ("name", "declared", "stored"),
    [
        ("NOTES.MD", "application/octet-stream", "text/markdown"),
        ("main.ts", "video/mp2t", "text/plain"),
        ("table.csv", "application/vnd.ms-excel", "text/csv"),
        ("Dockerfile", None, "text/plain"),
        ("خطة: 1 .pdf", None, "application/pdf"),
    ],
)
def test_a_file_comes_back_as_an_attachment_of_its_type(api, session, name, declared, stored):
    answer = session.attach(name, b"\xef\xbb\xbfone\r\n", declared)
    file = answer.json()
    download = api.get(f"{session.path}/resources/files/{file['id']}/content")

    assert answer.status_code == 201
    assert file["name"] == name
    assert file["metadata"]["bytes"] == 8
    assert download.content == b"\xef\xbb\xbfone\r\n"
    assert download.headers["Content-Type"] == stored
    assert download.headers["Content-Disposition"].startswith("attachment")
    assert download.headers["X-Content-Type-Options"] == "nosniff"
    assert session.items()[0]["event_type"] == "session.resource.created"


@pytest.mark.parametrize(
    ("name", "size", "status"), [("a.zip", 4, 415), ("a.txt", (10 << 20) + 1, 413)]
)
def test_a_refused_file_is_named_and_not_stored(session, name, size, status):
    answer = session.attach(name, b"x" * size)

    assert answer.status_code == status
    assert name in answer.json()["detail"]
    assert session.get("/resources/files")["data"] == session.items() == []


def test_an_empty_file_is_accepted_and_can_be_deleted(api, session):
    path = f"{session.path}/resources/files/{ok(session.attach('empty.txt', b''))['id']}"

    assert api.get(f"{path}/content").content == b""
    assert ok(api.delete(path))["deleted"] is True
    assert api.get(path).status_code == 404


def test_copying_is_from_an_ancestor_and_all_or_nothing(api, session):
    one, two = (ok(session.attach(f"{name}.txt", name.encode()))["id"] for name in ("one", "two"))
    under = {"agent_id": session.get()["agent_id"], "parent_session_id": session.id}
    child, sibling = api.create(**under), api.create(**under)

    def copy(source, *file_ids):
        return child.post(
            "/resources/files:copy", {"source_session_id": source.id, "file_ids": file_ids}
        )

    refused = [
        copy(session, one, "gone"),
        copy(session, one, one),
        copy(session),
        copy(sibling, one),
        copy(child, one),
    ]
    assert [answer.status_code for answer in refused] == [404, 400, 422, 403, 403]
    assert child.get("/resources/files")["data"] == []
    mapping = ok(copy(session, one, two))["mapping"]
    assert (
        api.get(f"{child.path}/resources/files/{mapping[two]['new_id']}/content").content == b"two"
    )


def test_a_message_that_names_an_unknown_file_is_refused(session):
    content = [{"type": "input_file", "file_id": "gone"}]
    answer = session.post(
        "/events", {"type": "message", "data": {"role": "user", "content": content}}
    )

    assert answer.status_code == 400
    assert session.items() == []
    assert "gone" in answer.json()["error"]["message"]

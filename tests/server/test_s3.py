"""An S3 store that refuses the checksums that boto3 adds by default."""

import http.client
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from tests.support.api import ok
from tests.support.services import shared_s3


class RefusingChecksums(BaseHTTPRequestHandler):
    """Passes every other request on to the real store."""

    protocol_version = "HTTP/1.1"

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if any("checksum" in name.lower() for name in self.headers):
            self.send_error(400)
            return
        store = http.client.HTTPConnection(urlsplit(shared_s3().url).netloc)
        store.request(self.command, self.path, body, dict(self.headers))
        answer = store.getresponse()
        self.send_response_only(answer.status)
        for name, value in answer.getheaders():
            if name.lower() != "transfer-encoding":
                self.send_header(name, value)
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(answer.read())
        store.close()

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay  # noqa: N815


@pytest.fixture
def server(own_server):
    bucket = shared_s3().new_bucket()
    with ThreadingHTTPServer(("127.0.0.1", 0), RefusingChecksums) as store:
        threading.Thread(target=store.serve_forever, args=[0.02], daemon=True).start()
        endpoint = {"OMNIGENT_S3_ENDPOINT": f"http://127.0.0.1:{store.server_port}"}
        yield own_server(env=bucket | endpoint).start()
        store.shutdown()


def test_files_are_stored_and_read_with_no_checksums_unless_they_are_asked_for(server, api, actor):
    session = api.start(actor().file)
    for data in (b"Short.", b"Long enough for a multipart upload.\n" * 250_000):
        file_id = ok(session.attach("notes.txt", data))["id"]
        assert api.get(f"{session.path}/resources/files/{file_id}/content").content == data

    asking = {"AWS_REQUEST_CHECKSUM_CALCULATION": "when_supported"}
    assert "ok   storage" in server.manage("doctor").stdout
    assert "FAIL storage" in server.manage("doctor", env=asking).stdout

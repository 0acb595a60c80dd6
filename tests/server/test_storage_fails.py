"""A full disk or a storage outage gives a clear error, and leaves nothing half written."""

import errno
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest

from tests.support.api import ok
from tests.support.processes import Process
from tests.support.proxy import Outage
from tests.support.servers import Server
from tests.support.waiting import until

MIB = 2**20
SCRIPT = {"harness": "scripted", "script": [{"say": "Heard."}]}
AGENT = {"name": "a", "prompt": "Hi.", "os_env": {}, "executor": SCRIPT}


class OnSmallDisk(Server):
    """Its data and temporary files are on a file system of 32 MiB that is its own."""

    def spawn(self, *arguments, env=None):
        self.data.mkdir()
        disk = f"--dev-bind / / --die-with-parent --size {32 * MIB} --tmpfs {self.data}"
        command = ["bwrap", *disk.split(), sys.executable, "manage.py", *arguments]
        env = self.env | {"TMPDIR": str(self.data)}
        self.processes.append(Process(command, self.folder / "log", env))
        return self.processes[-1]

    @property
    def disk(self):
        inner = psutil.Process(self.web.popen.pid).children()[0]
        return Path(f"/proc/{inner.pid}/root{self.data}")

    def fill(self, leaving=0):
        with (self.disk / "filler").open("ab", buffering=0) as filler:
            with pytest.raises(OSError, check=lambda error: error.errno == errno.ENOSPC):
                filler.writelines(b"x" * 4096 for _ in range(MIB))
            filler.truncate(filler.tell() - leaving)

    def stored(self):
        folders = (self.disk / "files", self.disk / "workspaces")
        return {path for folder in folders for path in folder.rglob("*") if path.is_file()}


def refusal(answer):
    assert answer.status_code == 503, answer.text
    return answer.json()["error"]


def test_a_full_disk(tmp_path, bubblewrap, actor):
    with closing(OnSmallDisk(tmp_path)) as server:
        api, agent = server.start().api(), actor()
        session = api.start(AGENT)
        notes = f"{session.path}/resources/environments/default/filesystem/notes.txt"
        ok(api.put(notes, json={"content": "old"}))
        talk, before = api.start(agent.file), server.stored()

        server.fill(leaving=MIB)
        assert "No space left" in refusal(session.attach("a.txt", b"x" * 2 * MIB))["message"]
        assert "disk is full" in refusal(session.attach("b.txt", b"x" * 8 * MIB))["message"]
        assert list(server.disk.glob("*.upload*")) == []
        written = api.put(notes, json={"content": "x" * 2 * MIB})
        assert "No space left" in refusal(written)["message"]
        assert server.stored() == before
        assert ok(api.get(notes))["content"] == "old"

        agent.says(lambda _: server.fill() or "Done." * MIB)
        agent.always("Done." * MIB)
        talk.send("Go.")
        until(lambda: "disk is full" in server.output, lambda: server.output)
        large = {"agent": "a", "text": "x" * 8 * MIB}
        unsent = session.post("/events", {"type": "external_assistant_message", "data": large})
        assert "no room left" in refusal(unsent)["message"]
        assert session.items() == []
        assert session.get("/resources/files")["data"] == []

        (server.disk / "filler").unlink()
        talk.settled()
        assert talk.texts("assistant") == ["Done." * MIB]
        until(lambda: ok(api.get("/v1/runners"))["data"])
        assert session.ask("Hi") == "Heard."


@pytest.mark.parametrize("mode", ["postgres"])
@pytest.mark.long
def test_a_storage_outage(own_server, actor):
    server, agent = own_server(), actor()
    bucket = server.env["OMNIGENT_S3_BUCKET"]
    with closing(Outage(urlsplit(server.s3.url).port)) as outage:
        server.env["OMNIGENT_S3_ENDPOINT"] = f"http://127.0.0.1:{outage.server_address[1]}"
        api = server.start().api()
        session = api.start(agent.file)
        file = ok(session.attach("a.txt", b"The text."))
        keys = server.s3.keys(bucket)

        outage.on = True
        session.send("Read it.", {"type": "input_file", "file_id": file["id"]})
        with ThreadPoolExecutor(4) as pool:
            tries = [
                pool.submit(session.attach, "b.txt", b"More."),
                pool.submit(api.get, f"{session.path}/resources/files/{file['id']}/content"),
                pool.submit(api.get, f"{session.path}/agent/contents"),
                pool.submit(api.upload, AGENT),
            ]
        assert {refusal(each.result())["code"] for each in tries} == {"storage_unavailable"}
        assert session.settled("failed")["last_task_error"]["code"] == "storage_unavailable"

        outage.on = False
        assert [row["id"] for row in session.get("/resources/files")["data"]] == [file["id"]]
        assert len(ok(api.get("/v1/agents?scope=user"))["data"]) == 1
        assert server.s3.keys(bucket) == keys
        session.ask("Again.")
        assert "The text." in str(agent.requests[-1].body)

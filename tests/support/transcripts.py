"""Transcripts to import: cut-down ones that the real programs wrote, and rows to make others."""

import json
import subprocess
import sys
import uuid
from datetime import UTC, datetime, timedelta

from tests.support.api import Session, ok
from tests.support.processes import ROOT

SAMPLES = ROOT / "tests/imports/transcripts"
(CLAUDE,) = SAMPLES.glob("claude/*.jsonl")
CODEX, CODEX_CHILD, CODEX_FORKING, CODEX_FORK = sorted(SAMPLES.glob("codex/*.jsonl"))
# A process starts with its parent's peak as its own, so the parent has to be a small one.
METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:])
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""


def ago(minutes):
    return (datetime.now(UTC) - timedelta(minutes=minutes)).isoformat()


def lines(*rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows).encode()


def files_in(folder):
    return {path.name: path.read_bytes() for path in sorted(folder.rglob("*.json*"))}


def upload(api, files, **form):
    parts = [("file", (name, data)) for name, data in files.items()]
    return api.post("/v1/imports/transcripts", files=parts, data=form)


def imported(api, files, **form):
    """The one session that these files make, with the route's `summary` of it."""
    (summary,) = ok(upload(api, files, **form))["sessions"]
    session = Session(api, summary["session_id"])
    session.summary = summary
    return session


def claude(role, content, minutes_ago=60, agent=None, session="s1", **more):
    row = {"type": role, "uuid": str(uuid.uuid4()), "sessionId": session}
    row |= {"isSidechain": True, "agentId": agent} if agent else {}
    return row | {"timestamp": ago(minutes_ago), "message": {"content": content, **more}}


def tool_use(call_id, name, **arguments):
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def tool_result(call_id, content, **more):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, **more}


def codex(type_, minutes_ago=1, /, **payload):
    return {"type": type_, "timestamp": ago(minutes_ago), "payload": payload}


def write_long(path, megabytes, output_bytes=4000):
    """A Claude Code transcript of tool calls, each with its usage. Gives their number."""
    usage, calls = {"input_tokens": 10, "output_tokens": 1}, 0
    output = "One line of a file, as a tool shows it.\n" * (output_bytes // 40) + "✓"
    with path.open("wb") as file:
        while file.tell() < megabytes * 10**6:
            key = f"call{(calls := calls + 1)}"
            use = [tool_use(key, "Read", file_path="notes.txt")]
            asked = claude("assistant", use, session=path.stem, id=key, model="m", usage=usage)
            file.write(lines(asked, claude("user", [tool_result(key, output)], session=path.stem)))
    return calls


def cost_of_import(server, megabytes, output_bytes=4000):
    """The CPU seconds and the peak MiB of the command, on a transcript of that size."""
    path = server.folder / f"{uuid.uuid4()}.jsonl"
    calls = write_long(path, megabytes, output_bytes)
    command = [sys.executable, "-c", METER, sys.executable, "manage.py", "import_transcript", path]
    done = subprocess.run(command, env=server.env, cwd=ROOT, capture_output=True, text=True)
    path.unlink()
    assert f" {2 * calls} new items" in done.stdout, done.stderr
    return [float(figure) for figure in done.stdout.split()[-2:]]

"""The data that release 2417dd0 wrote, and how it is read from a server."""

import gzip
import json
import subprocess
import tarfile
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tests.support.api import Session, message
from tests.support.database import connect, rows
from tests.support.services import Redis
from tests.support.waiting import until

FOLDER = Path(__file__).parent / "released"
GUEST, NOTES = "guest@example.com", b"A heron stood in the reeds.\n"
KEYED = {"json": message("Count the birds."), "headers": {"Idempotency-Key": "birds"}}


def settings(model):
    """The stored agents name no address, and a test's files are never in a bucket."""
    return {
        "OPENAI_BASE_URL": model.url,
        "OPENAI_API_KEY": "key",
        "OMNIGENT_S3_BUCKET": "",
        "OMNIGENT_EVENT_DAYS": "36500",
    }


def recorded(database):
    return json.loads(gzip.decompress((FOLDER / database / "answers.json.gz").read_bytes()))


def unpack(server, database):
    """Put the release's data folder, and its rows if they are PostgreSQL's, under a server."""
    with tarfile.open(FOLDER / database / "data.tar.gz") as archive:
        archive.extractall(server.data, filter="data")
    if database == "postgres":
        dump = gzip.decompress((FOLDER / database / "dump.sql.gz").read_bytes())
        # Settings and commands that only the version of PostgreSQL that wrote them may know.
        skipped = (b"SET transaction_timeout", b"\\restrict", b"\\unrestrict")
        script = b"\n".join(line for line in dump.split(b"\n") if not line.startswith(skipped))
        psql = [server.postgres.programs / "psql", "-v", "ON_ERROR_STOP=1", server.postgres.url]
        subprocess.run(psql, input=script, check=True, stdout=subprocess.DEVNULL)


def set_time(server, table, column, **from_now):
    moment = datetime.now(UTC) + timedelta(**from_now)
    text = moment.isoformat(" ") if server.postgres else f"{moment:%F %T}"
    with closing(connect(server)) as database:
        database.execute(f"UPDATE sessions_app_{table} SET {column} = '{text}'")


def renew_deadlines(server):
    """Make the data as fresh as on the day of its recording, whatever the date is."""
    set_time(server, "elicitation", "expires_at", days=1)
    set_time(server, "timer", "due_at", days=1)
    set_time(server, "receipt", "created_at")
    set_time(server, "runner", "online_until", minutes=-1)


@contextmanager
def reader(server):
    """A client of a web process with no runner beside it, so that no work goes on."""
    with closing(Redis(server.folder)) as redis:
        flags = ("--port", "0", "--no-runner")
        web = server.spawn("serve", *flags, env={"REDIS_URL": redis.url})
        web.url = web.wait_for(r"Serving on (http://\S+),")[1]
        with server.api(web=web) as api:
            yield api
        web.stop()


def answer_to(api, path):
    response = api.get(path)
    return {"status": response.status_code, "body": response.json()}


def replay(server, api, root_id):
    """Every stored event of a tree."""
    (root,) = rows(server, f"SELECT last_event FROM sessions_app_session WHERE id = '{root_id}'")
    with Session(api, root_id).stream(0, tree="true") as stream:
        until(lambda: root.last_event in [event["id"] for event in stream.events], "the replay")
    return [event for event in stream.events if event["type"] != "session.heartbeat"]

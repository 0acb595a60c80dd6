"""Redis, PostgreSQL and an S3 store, each a real server on a free port of loopback."""

import atexit
import json
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import psycopg

from tests.support.processes import Process, free_port, need
from tests.support.waiting import until


class Redis:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.start()

    def start(self):
        options = ["--port", str(self.port), "--bind", "127.0.0.1", "--save", ""]
        self.process = Process([need("redis-server"), *options], self.folder / "redis.log")
        self.process.wait_for("Ready to accept")

    def close(self):
        self.process.stop()


def _postgres_folder():
    """It refuses to run as root, and another user cannot enter pytest's folders."""
    folder = Path(tempfile.mkdtemp(prefix="omnigent-postgres-"))
    user = "nobody" if os.geteuid() == 0 else None
    if user:
        shutil.chown(folder, user)
    return folder, {"cwd": folder, "user": user}


@cache
def _empty_cluster(initdb):
    """Copying one is much faster than making one."""
    folder, options = _postgres_folder()
    atexit.register(shutil.rmtree, folder)
    flags = "-D data -U omnigent -A trust -E UTF8 --locale C.UTF-8 --no-sync"
    subprocess.run([initdb, *flags.split()], check=True, capture_output=True, **options)
    return folder / "data"


class Postgres:
    def __init__(self):
        initdb = need("initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))
        self.programs, self.port = Path(initdb).resolve().parent, free_port()
        self.url = f"postgresql://omnigent@127.0.0.1:{self.port}/postgres"
        self.folder, self._options = _postgres_folder()
        subprocess.run(["cp", "-a", _empty_cluster(initdb), "data"], check=True, **self._options)
        self.start()

    def start(self):
        options = ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        command = [self.programs / "postgres", *options]
        self.process = Process(command, self.folder / "log", **self._options)
        self.process.wait_for("ready to accept connections")

    def crash(self):
        """Its immediate shutdown: no checkpoint, so the next start replays the log."""
        self.process.popen.send_signal(signal.SIGQUIT)
        try:
            self.process.popen.wait(10)
        except subprocess.TimeoutExpired:  # It kills its children after 5 s, and may then hang.
            self.process.stop()

    def disconnect(self):
        with psycopg.connect(self.url) as database:
            database.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                "WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
            )

    def close(self):
        self.crash()
        shutil.rmtree(self.folder)


class S3:
    """SeaweedFS."""

    def __init__(self):
        import boto3
        from botocore.config import Config

        program = need("weed", "/opt/seaweedfs/bin")
        self.folder = Path(tempfile.mkdtemp(prefix="omnigent-s3-"))
        self.key, self.secret = "tests", secrets.token_hex(16)
        credentials = [{"accessKey": self.key, "secretKey": self.secret}]
        identity = {"name": "tests", "credentials": credentials, "actions": ["Admin"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        parts = ("master", "volume", "filer", "s3")
        ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
        options = (
            "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3 -s3.config=s3.json "
            "-s3.port.iceberg=0 -master.telemetry=false -master.raftHashicorp "
            "-master.volumeSizeLimitMB=256 -volume.max=1000 "
            "-filer.localSocket=filer.sock -s3.localSocket=s3.sock"
        )
        command = [program, *options.split(), *(f"-{name}={port}" for name, port in ports.items())]
        self.process = Process(command, self.folder / "log", cwd=self.folder)
        self.url = f"http://127.0.0.1:{ports['s3.port']}"
        self.client = boto3.client(
            "s3",
            endpoint_url=self.url,
            aws_access_key_id=self.key,
            aws_secret_access_key=self.secret,
            config=Config(retries={"max_attempts": 0}, proxies={}),
        )

    def new_bucket(self):
        """The settings of a server that stores its files in an empty bucket."""
        name = f"files-{secrets.token_hex(4)}"

        def made():
            with suppress(Exception):
                return self.client.create_bucket(Bucket=name)

        until(made, lambda: f"a bucket from:\n{self.process.output}")
        return {
            "OMNIGENT_S3_BUCKET": name,
            "OMNIGENT_S3_ENDPOINT": self.url,
            "AWS_ACCESS_KEY_ID": self.key,
            "AWS_SECRET_ACCESS_KEY": self.secret,
        }

    def keys(self, bucket):
        return [
            row["Key"] for row in self.client.list_objects_v2(Bucket=bucket).get("Contents", [])
        ]

    def close(self):
        self.process.stop()
        shutil.rmtree(self.folder)


@cache
def shared_s3():
    """It is slow to start, so the servers of one test run each take a bucket of the same store."""
    store = S3()
    atexit.register(store.close)
    return store

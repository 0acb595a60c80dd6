"""The servers that are compared: how each starts, and how a client talks to it."""

from __future__ import annotations

import asyncio
import io
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tarfile
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import aiohttp
import psutil

from tests.bench.model import Json, text_of

HERE = Path(__file__).resolve().parent


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


async def events(reply: aiohttp.ClientResponse) -> AsyncIterator[tuple[str, Any]]:
    name = ""
    async for line in reply.content:
        if line.startswith(b"event:"):
            name = line[6:].strip().decode()
        elif line.startswith((b"data: {", b"data: [{")):
            yield name, json.loads(line[5:])


class Server:
    """A server's processes. A subclass starts them, and speaks the server's API."""

    def __init__(self, name: str, home: Path, data: Path, model: str) -> None:
        self.name, self.home, self.data, self.model = name, home, data, model
        self.durable = "durable" in name
        self.port, self.log, self.peak = free_port(), data / "log", 0.0
        self.processes: list[psutil.Popen] = []
        self.env = {"PATH": os.environ["PATH"], "HOME": str(data)}
        self.env |= {"OPENAI_BASE_URL": f"{model}/v1", "OPENAI_API_KEY": "unused"}
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=2)
        self.http = aiohttp.ClientSession(connector=connector, read_bufsize=4 << 20)

    async def start(self) -> None:
        """Start the server last, after any database that is not running yet."""
        raise NotImplementedError

    async def create(self, role: str, history: list[Json]) -> str:
        """A new session that holds these messages."""
        raise NotImplementedError

    def send(self, role: str, session: str, text: str) -> AsyncIterator[str]:
        """Send a message, and yield text deltas until the server says that the turn is over."""
        raise NotImplementedError

    async def send_first(self, role: str, text: str) -> AsyncIterator[tuple[str, str]]:
        """Start a session with a message. Yield its id with each text delta."""
        session = await self.create(role, [])
        async for delta in self.send(role, session, text):
            yield session, delta

    async def stored(self, session: str) -> list[str]:
        """The session's stored answers."""
        raise NotImplementedError

    async def request(self, method: str, path: str, **options: Any) -> aiohttp.ClientResponse:
        reply = await self.http.request(method, f"http://127.0.0.1:{self.port}{path}", **options)
        if not reply.ok:
            raise ValueError(f"{path}: {reply.status} {await reply.text()}"[:300])
        return reply

    async def call(self, method: str, path: str, **options: Any) -> Any:
        return await (await self.request(method, path, **options)).json()

    async def seen(self, markers: list[str]) -> list[list[int]]:
        """For each marker, the model's calls and the items in the latest one."""
        async with self.http.get(f"{self.model}/stats?markers={','.join(markers)}") as reply:
            return list(await reply.json())

    async def spawn(self, port: int, *command: object, **options: Any) -> None:
        """Start a process, and wait until it listens."""
        with self.log.open("a") as log:
            options |= {"cwd": self.data, "env": self.env, "stdout": log, "stderr": log}
            self.processes.append(psutil.Popen([str(word) for word in command], **options))
        while self.processes[-1].poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                return
            await asyncio.sleep(0.05)
        raise ValueError(f"{command[0]} exited: {self.log.read_text()[-2000:]}")

    async def uvicorn(self, app: str) -> None:
        flags = f"--port {self.port} --log-level warning --no-access-log".split()
        await self.spawn(self.port, self.home / "bin/uvicorn", app, "--app-dir", HERE, *flags)

    async def postgres(self) -> None:
        found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        initdb, folder, port = Path(found).resolve(), self.data / "postgres", free_port()
        user = None if os.geteuid() else "nobody"  # PostgreSQL does not run as root.
        folder.mkdir()
        if user:
            self.data.chmod(0o711)
            shutil.chown(folder, user)
        init = [str(initdb), str(folder), "--username=postgres", "--auth=trust", "--encoding=UTF8"]
        subprocess.run(init, user=user, cwd=self.data, check=True, capture_output=True)
        flags = ["-D", folder, "-p", port, "-h", "127.0.0.1", "-k", ""]
        await self.spawn(port, initdb.with_name("postgres"), *flags, user=user)
        self.env["DATABASE_URL"] = f"postgresql://postgres@127.0.0.1:{port}/postgres"

    def total(self, read: Callable[[psutil.Process], float]) -> float:
        total = 0.0
        for process in [p for root in self.processes for p in (root, *root.children(True))]:
            with suppress(psutil.NoSuchProcess):
                total += read(process)
        return total

    def cpu_ms(self) -> float:
        return 1000 * self.total(lambda p: sum(p.cpu_times()[:4]))  # Counts ended children too.

    def pss(self) -> float:
        now = self.total(lambda p: p.memory_full_info().pss) / 2**20
        self.peak = max(self.peak, now)
        return now

    def kill(self) -> None:
        """SIGKILL the process that was started last, and its children."""
        root = self.processes.pop()
        with suppress(psutil.NoSuchProcess):
            for process in (root, *root.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        root.wait()

    async def stop(self) -> None:
        await self.http.close()
        while self.processes:
            with suppress(psutil.Error):  # Asked first, so that PostgreSQL frees its shared memory.
                self.processes[-1].terminate()
                self.processes[-1].wait(3)
            self.kill()


class Ours(Server):
    settings: ClassVar[dict[str, str]] = {}

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.env |= self.settings
        self.agents: dict[str, str] = {}
        self.streams: dict[str, AsyncIterator[tuple[str, Any]]] = {}

    async def start(self) -> None:
        await self.serve()
        self.agents = self.agents or {role: await self.upload(role) for role in ("echo", "parent")}

    def command(self, *words: object) -> list[object]:
        return [sys.executable, self.home / "manage.py", *words, "--data-dir", self.data / "d"]

    async def serve(self) -> None:
        await self.spawn(self.port, *self.command("serve", "--no-auth", "--port", self.port))

    async def upload(self, role: str) -> str:
        def spec(role: str) -> Json:
            auth = {"type": "api_key", "api_key": "unused", "base_url": f"{self.model}/v1"}
            executor = {"harness": "openai-agents", "model": f"yardstick-{role}", "auth": auth}
            return {"prompt": f"You are the {role}.", "executor": executor}

        worker = {"type": "agent", "call": "task", "description": "Answers.", **spec("child")}
        tools = {"worker": worker} if role == "parent" else {}
        source, bundle = self.data / f"{role}.yaml", io.BytesIO()
        source.write_text(json.dumps({"name": role, "tools": tools, **spec(role)}))
        with tarfile.open(fileobj=bundle, mode="w:gz") as tar:
            tar.add(source, source.name)
        form = aiohttp.FormData({"metadata": "{}"})
        form.add_field("bundle", bundle.getvalue(), filename="agent.tar.gz")
        session = (await self.call("POST", "/v1/sessions", data=form))["session_id"]
        return str((await self.call("GET", f"/v1/sessions/{session}"))["agent_id"])

    def item(self, role: str, content: str) -> Json:
        kind, more = ("input_text", {}) if role == "user" else ("output_text", {"agent": "echo"})
        data = {"role": role, "content": [{"type": kind, "text": content}], **more}
        return {"type": "message", "data": data}

    async def create(self, role: str, history: list[Json]) -> str:
        body = {"agent_id": self.agents[role], "initial_items": [self.item(**m) for m in history]}
        session = str((await self.call("POST", "/v1/sessions", json=body))["id"])
        stream = await self.request("GET", f"/v1/sessions/{session}/stream")
        await stream.content.readline()  # The first line shows that the subscription is live.
        self.streams[session] = events(stream)
        return session

    async def send(self, role: str, session: str, text: str) -> AsyncIterator[str]:
        await self.call("POST", f"/v1/sessions/{session}/events", json=self.item("user", text))
        ended = False
        async for name, event in self.streams[session]:
            ended |= name in ("response.completed", "response.failed")
            if name == "response.output_text.delta":
                yield event["delta"]
            elif ended and name == "session.status" and event["status"] in ("idle", "failed"):
                return

    async def send_first(self, role: str, text: str) -> AsyncIterator[tuple[str, str]]:
        body, session = {"agent": self.agents[role], "input": text, "stream": True}, ""
        async with await self.request("POST", "/v1/runs", json=body) as reply:
            async for name, event in events(reply):
                if name == "run.created":
                    session = event["run"]["session_id"]
                elif name == "response.output_text.delta":
                    yield session, event["delta"]

    async def stored(self, session: str) -> list[str]:
        page = await self.call("GET", f"/v1/sessions/{session}/items?order=desc&limit=1000")
        return [text_of(i["content"]) for i in page["data"] if i.get("role") == "assistant"]


class Shared(Ours):
    """The process that a crash kills is the last runner."""

    async def serve(self) -> None:
        runners = 1
        if not self.processes:
            runners = 2 if self.name == "shared-2" else 1
            await self.postgres()
            port = free_port()
            await self.spawn(port, "redis-server", "--port", port, "--bind", "127.0.0.1")
            self.env["REDIS_URL"] = f"redis://127.0.0.1:{port}"
            flags = ("--no-auth", "--no-runner", "--port", self.port)
            await self.spawn(self.port, *self.command("serve", *flags))
        for _ in range(runners):
            online = self.log.read_text().count(" is online")
            await self.spawn(self.port, *self.command("runner"))
            while self.log.read_text().count(" is online") == online:
                await asyncio.sleep(0.05)


class Agno(Server):
    async def start(self) -> None:
        if self.durable and not self.processes:
            await self.postgres()
        self.env["AGNO_TELEMETRY"] = "false"
        await self.uvicorn("agno_app:app")

    async def create(self, role: str, history: list[Json]) -> str:
        session = secrets.token_hex(16)  # The first run makes the session.
        if history:
            await self.call("POST", f"/seed/{session}", json=history)
        return session

    async def send(self, role: str, session: str, text: str) -> AsyncIterator[str]:
        form = {"message": text, "session_id": session, "background": str(self.durable)}
        async with await self.request("POST", f"/agents/{role}/runs", data=form) as reply:
            async for name, event in events(reply):
                if name in ("RunContent", "RunError") and event.get("content"):
                    yield event["content"]

    async def stored(self, session: str) -> list[str]:
        runs = await self.call("GET", f"/sessions/{session}/runs?type=agent")
        return [run.get("content") or "" for run in runs]

"""The same checked journeys on this server and on Agno's AgentOS, in one table: `make bench`.

`ours` is the default mode. `shared` has PostgreSQL, Redis and one runner, and `shared-2` has two.
`other` is the default mode of the checkout that `--against` names. `agno` is set up for speed,
and `agno-durable` is its mode with crash recovery, on PostgreSQL. A wrong answer or a timeout
fails its journey, and the exit status is 1.
"""

from __future__ import annotations

import argparse
import asyncio
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil
from aiohttp import web

from tests.bench.model import Json, Model
from tests.bench.rivals.journeys import JOURNEYS, Chat
from tests.bench.rivals.servers import Agno, Ours, Shared, free_port
from tests.support.processes import ROOT

# Agno gets the event loop, HTTP parser and OpenAI client that this server uses.
AGNO = (
    "agno[os,sqlite,openai]==3.1.10 sqlalchemy==2.1.10 psycopg[binary]==3.3.11 uvicorn==0.58.0 "
    "uvloop==0.24.0 httptools==0.9.0 openai==3.76.1 fastapi==0.168.5"
)
SERVERS = {
    "ours": Ours,
    "other": Ours,
    "shared": Shared,
    "shared-2": Shared,
    "agno": Agno,
    "agno-durable": Agno,
}


class Recorder(Model):
    """The scripted model, which here also tells how many items a marker's request held."""

    async def _stats(self, request: web.Request) -> web.Response:
        markers = request.query["markers"].split(",")
        return web.json_response([(self.calls[m], self.input_items.get(m, 0)) for m in markers])


def serve_model(port: int) -> None:
    async def forever() -> None:
        async with Recorder().serve(port):
            await asyncio.Event().wait()

    asyncio.run(forever())


async def measure(name: str, home: Path, model: str, journeys: list[str]) -> Json:
    async def watch() -> None:
        while True:
            with suppress(psutil.Error):
                await asyncio.to_thread(server.pss)
            await asyncio.sleep(1)

    result: Json = {"load average at the start": os.getloadavg()[0]}
    with tempfile.TemporaryDirectory(prefix="rivals-") as data:
        server = SERVERS[name](name, home, Path(data), model)
        watcher = asyncio.create_task(watch())
        try:
            await asyncio.wait_for(server.start(), 120)
            await asyncio.wait_for((await Chat.new(server)).turn(), 60)  # Loads what is lazy.
            idle = server.pss()
            for journey in journeys:
                print(name, journey, file=sys.stderr, flush=True)
                try:
                    result |= await asyncio.wait_for(JOURNEYS[journey](server), 150)
                except Exception as error:
                    print(f"{error!r:.500}", server.log.read_text()[-2000:], file=sys.stderr)
                    result[f"{journey}, failure"] = type(error).__name__
            return result | {"idle PSS, MiB": idle, "peak PSS, MiB": server.peak}
        finally:
            watcher.cancel()
            await server.stop()


def install_agno(venv: Path, python: str) -> None:
    uv, stamp = Path(sys.executable).with_name("uv"), venv / "pins"
    if not stamp.exists() or stamp.read_text() != AGNO:
        subprocess.run([uv, "venv", "-q", "--clear", "-p", python, venv], check=True)
        command = [uv, "pip", "install", "-q", "--compile-bytecode", "-p", venv]
        subprocess.run(command + AGNO.split(), check=True)
        stamp.write_text(AGNO)


def isolate() -> None:
    """Start this command again with loopback as its only network, if the system allows it."""
    rights = ["--map-current-user", "--keep-caps"] if os.geteuid() else []
    wrapper = ["unshare", "--net", *rights, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if shutil.which("unshare") and subprocess.run([*wrapper, "true"]).returncode == 0:
        again = [sys.executable, "-m", __spec__.name, *sys.argv[1:], "--no-isolation"]
        os.execvp("unshare", [*wrapper, *again])
    print("No network namespace: the servers can reach the network.", file=sys.stderr)


def table(report: dict[str, list[Json]]) -> str:
    """A figure is the median of the rounds. Words that differ between rounds are all shown."""

    def cell(rounds: list[Json], row: str) -> str:
        values = [result[row] for result in rounds if result.get(row) is not None]
        if values and not isinstance(values[0], str):
            return f"{median(values):,.1f}"
        return "/".join(dict.fromkeys(values)) or "-"

    rows = dict.fromkeys(row for rounds in report.values() for result in rounds for row in result)
    lines = [["", *report], *([row, *(cell(r, row) for r in report.values())] for row in rows)]
    return "\n".join(f"{row:<44}" + "".join(f"{c:>15}" for c in cells) for row, *cells in lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", default="ours,shared,agno", help=", ".join(SERVERS))
    add("--journeys", default=",".join(JOURNEYS), help="default: %(default)s")
    add("--against", type=Path, default=ROOT, help="the checkout that `other` runs")
    add("--runner-threads", help="of each of our runners (the server's default)")
    add("--rounds", type=int, default=3, help="the servers alternate (3)")
    add("--venv", type=Path, default=ROOT / "build/agno", help="where Agno is installed")
    add("--python", default=sys.executable, help="for Agno: a version or a path (this Python)")
    add("--no-isolation", action="store_true", help="stay in this network namespace")
    add("--json", action="store_true", help="print every round as JSON, and the table to stderr")
    args = parser.parse_args()
    names, journeys = args.only.split(","), args.journeys.split(",")
    if unknown := {*names} - {*SERVERS} | {*journeys} - {*JOURNEYS}:
        parser.error(f"unknown: {', '.join(sorted(unknown))}")
    homes = {name: args.venv.resolve() for name in names if SERVERS[name] is Agno}
    if homes:
        install_agno(args.venv, args.python)
    homes["other"] = args.against.resolve()
    if args.runner_threads:
        Ours.settings = {"OMNIGENT_RUNNER_THREADS": args.runner_threads}
    if not args.no_isolation:
        isolate()
    model = f"http://127.0.0.1:{(port := free_port())}"
    multiprocessing.Process(target=serve_model, args=(port,), daemon=True).start()
    report: dict[str, list[Json]] = {name: [] for name in names}
    for number in range(args.rounds):
        for name in reversed(names) if number % 2 else names:
            report[name].append(asyncio.run(measure(name, homes.get(name, ROOT), model, journeys)))
    print(table(report), file=sys.stderr if args.json else sys.stdout)
    if args.json:
        print(json.dumps(report, indent=2))
    return int(any("failure" in row for rounds in report.values() for r in rounds for row in r))


if __name__ == "__main__":
    sys.exit(main())

"""The session API's journeys on us and on Omnigent, with the ratios: `make bench-omnigent`."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from itertools import product
from pathlib import Path

from rich.console import Console
from rich.table import Table

from tests.support.processes import ROOT, Process
from tests.support.servers import Server

SETTLE_SECONDS = 10  # Before idle memory is read, so that nothing is still loading.
SET_UPS = {
    "default": {},
    "token": {"flags": ()},
    "shared": {"mode": "postgres", "flags": ()},
}
# Journey, figure, and how many times smaller than Omnigent's ours is meant to be.
FIGURES = [
    ("first_token", "p50_ms", 20),
    ("warm_turn", "p50_ms", 5),
    ("delegation", "p50_ms", 15),
    ("fanout_8", "p50_ms", 25),
    ("fanout_32", "p50_ms", 25),
    ("fanout_32", "peak_mib", 8),
    ("history", "items_1000_p50_ms", 4),
    ("reads", "sessions_100_p50_ms", 2),
    ("reads", "items_1000_p50_ms", 3),
    ("idle", "mib", 2),
    ("concurrent", "turns_per_s", None),
]


def measure(url, pids, *options):
    time.sleep(SETTLE_SECONDS)
    command = [
        sys.executable,
        "-m",
        f"{__package__}.journeys",
        "--json",
        "--url",
        url,
        "--pids",
        pids,
    ]
    return json.loads(subprocess.run([*command, *options], stdout=subprocess.PIPE).stdout)


def ours(set_up, source):
    with tempfile.TemporaryDirectory() as folder, closing(Server(Path(folder), **set_up)) as server:
        server.source = source
        server.start()
        services = [each.process for each in (server.redis, server.postgres) if each]
        pids = ",".join(str(each.popen.pid) for each in [*server.processes, *services])
        token = [] if server.flags else ["--token", server.token]
        return measure(server.url, pids, *token)


def theirs(venv):
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"PEER_MODE": "host"}
        peer = Process(
            ["bash", Path(__file__).with_name("omnigent.sh"), venv], Path(folder) / "log", env
        )
        try:
            while peer.alive and "STATE=" not in peer.output:
                time.sleep(0.5)
            url, runner, pids = peer.wait_for(r"URL=(\S+)\nRUNNER_ID=(\S+)\nPIDS=(\S+)").groups()
            return measure(url, pids, "--runner-id", runner)
        finally:
            peer.popen.terminate()
            peer.popen.wait()


def theirs_without_network(venv):
    """Omnigent probes for local model servers, so it gets a loopback of its own."""
    if not venv.exists():
        uv = Path(sys.executable).with_name("uv")
        create = [uv, "venv", "--quiet", "--no-python-downloads", "--python", ">=3.12", venv]
        if subprocess.run(create).returncode:
            sys.exit("Omnigent needs Python 3.12 or later on the PATH.")
        install = [uv, "pip", "install", "--quiet", "--compile-bytecode", "omnigent==0.19.1"]
        subprocess.run([*install, "--python", venv / "bin/python"], check=True)
    alone = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    again = [sys.executable, "-m", __spec__.name, "--inside"]
    return json.loads(subprocess.check_output([*alone, *again, "--venv", venv]))


def median(runs, journey, figure):
    values = [run[journey].get(figure) for run in runs]
    return None if any("failed" in run[journey] for run in runs) else statistics.median(values)


def spread(runs, journey, figure):
    values = [run[journey][figure] for run in runs]
    return f"{min(values)}-{max(values)}"


def table(peer, reports):
    """Each cell is a median, followed by the lowest and highest of its runs."""
    shown = Table("Journey", "Figure", "Goal", "Omnigent", *reports)
    for journey, figure, goal in FIGURES:
        base = median(peer, journey, figure) if peer else None
        cells = []
        for runs in reports.values():
            value = median(runs, journey, figure)
            ratio = f" ({base / value:.1f}x)" if base and value and goal else ""
            cells.append(f"{value}{ratio}\n{spread(runs, journey, figure)}" if value else "failed")
        first = f"{base}\n{spread(peer, journey, figure)}" if base else "-"
        shown.add_row(journey, figure, f"{goal}x" if goal else "25.6", first, *cells)
    return shown


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--venv", type=Path, default=ROOT / "build/omnigent", help="where Omnigent is installed")
    add("--runs", type=int, default=3, help="of each set-up; the median is shown")
    add("--only", nargs="+", choices=["omnigent", *SET_UPS], default=["omnigent", *SET_UPS])
    add("--against", type=Path, help="another checkout, which runs each set-up too")
    add("--inside", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    venv = given.venv.resolve()
    if given.inside:
        return print(json.dumps(theirs(venv)))

    sources = {"": ROOT} | ({" (other)": given.against.resolve()} if given.against else {})
    peer, reports = [], defaultdict(list)
    for _ in range(given.runs):  # In rounds, so that a slow spell of the machine falls on all.
        for name, (suffix, source) in product(SET_UPS, sources.items()):
            if name in given.only:
                reports[name + suffix].append(ours(SET_UPS[name], source))
        if "omnigent" in given.only:
            peer.append(theirs_without_network(venv))
    Console(width=120).print(table(peer, reports))
    return any("failed" in row for runs in reports.values() for run in runs for row in run.values())


if __name__ == "__main__":
    sys.exit(main())

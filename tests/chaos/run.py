"""A run of random teams under random faults: `make chaos ARGS=--help`."""

import argparse
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path

from tests.chaos.checker import Checker
from tests.chaos.clients import Conversation
from tests.chaos.faults import LEASE, Cluster
from tests.chaos.teams import MODEL, Mind
from tests.support.model import ScriptedModel
from tests.support.servers import Server


def run(server, seed, faults, users=12, pause=0.7, only=None, settle=120):
    """Gives the checker's violations, and figures of the run."""
    marks, conversations = server.folder / "marks", []
    marks.touch()
    mind, calm, over = Mind(seed, marks), threading.Event(), threading.Event()

    def use(user):
        for number in count():
            conversations.append(
                conversation := Conversation(apis, f"{seed}.{user}.{number}", over)
            )
            conversation.hold()
            if calm.is_set():
                return

    with ScriptedModel() as model, ExitStack() as clients, ThreadPoolExecutor(users) as pool:
        model.always(MODEL, mind)
        server.env |= {
            "OPENAI_BASE_URL": model.url,
            "OMNIGENT_LEASE_SECONDS": str(LEASE),
            "OMNIGENT_DRAIN_SECONDS": "2",
            "OMNIGENT_HEARTBEAT_SECONDS": "2",
        }
        cluster = Cluster(server)
        apis = [clients.enter_context(server.api(web=web)) for web in cluster.webs]
        began, talks = time.monotonic(), [pool.submit(use, user) for user in range(users)]
        try:
            cluster.wreak(seed, faults, pause, only)
            calm.set()
            wait(talks, settle)
        finally:
            calm.set()
            over.set()
        for talk in talks:
            talk.result()
        checker = Checker(server, mind.log, marks.read_text().split(), conversations, cluster.thaws)

    violations = checker.violations() + [("valid_requests", why) for why in model.rejected]
    del mind.faults[None]
    outputs = [output for each in checker.outputs.values() for output in each]
    return violations, {
        "seconds": round(time.monotonic() - began),
        "faults": cluster.injected.total(),
        "by kind": dict(sorted(cluster.injected.items())),
        "further faults of the model": dict(mind.faults),
        "messages accepted": sum(len(each.accepted) for each in conversations),
        "turns": dict(Counter(turn.state for turn in checker.turns)),
        "turns that lost their runner too often": sum(
            turn.lapses >= 5 or turn.lapses_in_tools >= 3 for turn in checker.turns
        ),
        "dispatches": dict(Counter(dispatch.form for dispatch in checker.dispatches)),
        "approvals": len(checker.elicitations),
        "side effects": checker.marks.total(),
        "calls of unknown outcome": sum("outcome is unknown" in output for output in outputs),
        "leases expired": server.output.count("has expired"),
        "events streamed": sum(len(each.events) for each in conversations),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mode", choices=["postgres", "redis", "default"], default="postgres")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--users", type=int, default=12, help="conversations at a time")
    parser.add_argument(
        "--pause", type=float, default=0.7, help="mean seconds between tries at a fault"
    )
    options = vars(parser.parse_args())
    folder = Path(tempfile.mkdtemp(prefix="omnigent-chaos-"))
    print(f"Logs are in {folder}", flush=True)
    with closing(Server(folder, options.pop("mode"))) as server:
        violations, figures = run(server, **options)
    for name, value in (*violations, *figures.items(), ("violations", len(violations))):
        print(f"{name}: {value}")
    sys.exit(bool(violations))


if __name__ == "__main__":
    main()

"""Random teams under random faults, in both modes at once: `make chaos ARGS=--help`."""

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

from tests.chaos.automations import Automations
from tests.chaos.checker import Checker
from tests.chaos.clients import Conversation
from tests.chaos.faults import LEASE, RATES, Cluster, per_minute, plan
from tests.chaos.mutants import MUTANTS
from tests.chaos.teams import MODEL, Mind
from tests.support.automations import Receiver
from tests.support.database import rows
from tests.support.model import ScriptedModel
from tests.support.servers import Server
from tests.support.waiting import until

USERS = 12
STILL_SECONDS = 60
SETTINGS = {
    "OMNIGENT_LEASE_SECONDS": str(LEASE),
    "OMNIGENT_DRAIN_SECONDS": "2",
    "OMNIGENT_HEARTBEAT_SECONDS": "2",
    "OMNIGENT_MIN_SCHEDULE_SECONDS": "1",
    "OMNIGENT_LOG_JSON": "true",
    "OMNIGENT_LOG_LEVEL": "info",
}


def run(server, seed, faults, users=USERS, only=None, settle=True):
    """Gives the checker's violations, and figures of the run."""
    marks, conversations = server.folder / "marks", []
    marks.touch()
    mind, calm, over = Mind(seed, marks), threading.Event(), threading.Event()

    def use(user):
        for number in count():
            conversation = Conversation(apis, f"{seed}.{user}.{number}", over, cluster.has_timers)
            conversations.append(conversation)
            conversation.hold()
            if calm.is_set():
                return

    with ScriptedModel() as model, ExitStack() as clients, ThreadPoolExecutor(users + 1) as pool:
        model.always(MODEL, mind)
        server.env |= {"OPENAI_BASE_URL": model.url, **SETTINGS}
        cluster = Cluster(server, mind)
        apis = [clients.enter_context(server.api(web=web)) for web in cluster.webs]
        automations = Automations(server, apis, clients.enter_context(Receiver()), seed)
        began, talks = time.monotonic(), [pool.submit(use, user) for user in range(users)]
        talks.append(pool.submit(automations.work, calm, over))
        try:
            until(lambda: len(mind.log) >= users, "work to be under way", 300)
            cluster.wreak(plan(server.mode, seed, faults, only))
            calm.set()
            _await(talks, server) if settle else wait(talks, 2 * LEASE)
        finally:
            calm.set()
            over.set()
            server.stop()
        for talk in talks:
            talk.result()

    records = cluster.logged()
    checker = Checker(server, mind.log, marks.read_text().split(), conversations, records)
    violations = checker.violations() + [("valid_requests", why) for why in model.rejected]
    violations += automations.violations()
    outputs = [output for each in checker.outputs.values() for output in each]
    return violations, {
        "seconds": round(time.monotonic() - began),
        "faults": cluster.injected.total(),
        "by kind": dict(sorted(cluster.injected.items())),
        "messages accepted": sum(len(each.accepted) for each in conversations),
        "what users sent": dict(Counter(act for each in conversations for act in each.acts)),
        "follow-ups to a child": sum(max(0, n - 1) for n in checker.briefs_by_child().values()),
        "timers fired": checker.beats().total(),
        "summaries": sum(i.type == "compaction" for each in checker.items.values() for i in each),
        "turns": dict(Counter(turn.state for turn in checker.turns)),
        "turns that lost their runner too often": sum(
            turn.lapses >= 5 or turn.lapses_in_tools >= 3 for turn in checker.turns
        ),
        "dispatches": dict(Counter(dispatch.form for dispatch in checker.dispatches)),
        "approvals": len(checker.elicitations),
        "side effects": checker.marks.total(),
        "calls of unknown outcome": sum("outcome is unknown" in output for output in outputs),
        "leases expired": sum(each.message.endswith("has expired") for each in records),
        **automations.figures(),
        "events streamed": sum(len(each.events) for each in conversations),
    }


def _await(talks, server):
    """Until all have ended, or nothing happens any more. A slow machine is not a stuck one."""
    before = None
    while (now := rows(server, "SELECT count(*) AS n FROM sessions_app_event")) != before:
        if not wait(talks, STILL_SECONDS).not_done:
            return
        before = now


def run_in(folder, mode, seed, faults, users=USERS, without=None):
    """A run on a server of its own. `without` names a mutant, whose work may never settle."""
    folder.mkdir()
    with closing(Server(folder, mode)) as server:
        if not without:
            return run(server, seed, faults, users)
        server.source = MUTANTS[without].write(folder / "source")
        return run(server, seed, faults, users, MUTANTS[without].fault, settle=False)


def _shares(faults, modes):
    """So that all modes take about as long."""
    rate = sum(map(per_minute, modes))
    shares = {mode: round(faults * per_minute(mode) / rate) for mode in modes[1:]}
    return {modes[0]: faults - sum(shares.values()), **shares}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mode", choices=RATES, help="default: both")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, help="in all (default: 1,000; with --without, 10)")
    parser.add_argument("--users", type=int, default=USERS, help="conversations at a time")
    parser.add_argument("--without", choices=MUTANTS, help="take a safeguard out, and see it fail")
    given = parser.parse_args()
    mode = MUTANTS[given.without].mode if given.without else given.mode
    shares = _shares(given.faults or (10 if given.without else 1000), [mode] if mode else [*RATES])
    folder = Path(tempfile.mkdtemp(prefix="omnigent-chaos-"))
    print(f"Logs are in {folder}", flush=True)

    def run_mode(mode):
        return run_in(folder / mode, mode, given.seed, shares[mode], given.users, given.without)

    broken = 0
    with ThreadPoolExecutor() as pool:
        for mode, (violations, figures) in zip(shares, pool.map(run_mode, shares), strict=True):
            print(f"\nMode: {mode}")
            for name, value in (*violations, *figures.items(), ("violations", len(violations))):
                print(f"{name}: {value}", flush=True)
            broken += len(violations)
    sys.exit(bool(broken))


if __name__ == "__main__":
    main()

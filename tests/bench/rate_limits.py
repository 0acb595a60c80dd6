"""Children on three runners share the limit of a strict provider: `make rate-limits`."""

import argparse
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

from tests.support.agents import Actor, calls, send
from tests.support.api import ok
from tests.support.model import Reply, ScriptedModel
from tests.support.providers import add_provider, through
from tests.support.servers import Server
from tests.support.waiting import until

RUNNERS = 3
# Of each call. Its input is about that long, and its answer uses all of `max_tokens`.
INPUT_TOKENS, OUTPUT_TOKENS = 250, 1750
TOKENS = INPUT_TOKENS + OUTPUT_TOKENS
# The provider's limit, and how many seconds it takes to answer.
LIMITS = {
    "max_concurrency": (20, 3),
    "requests_per_minute": (200, 0.5),
    "tokens_per_minute": (200 * TOKENS, 0.5),
}


class StrictProvider:
    """Answers 429 to any request past its limit. A minute is a sliding window of arrivals."""

    def __init__(self, kind, limit, seconds):
        self.kind, self.limit, self.seconds = kind, limit, seconds
        self.allowed = limit // TOKENS if kind == "tokens_per_minute" else limit
        self.window = seconds if kind == "max_concurrency" else 60
        self.arrivals, self.refused, self._lock = [], 0, threading.Lock()

    def __call__(self, request):
        with self._lock:
            now = time.monotonic()
            if sum(at > now - self.window for at in self.arrivals) >= self.allowed:
                self.refused += 1
                return Reply("Over the limit", status=429, headers={"Retry-After": "1"})
            self.arrivals.append(now)
        time.sleep(self.seconds)
        return Reply("Dug.", usage=(INPUT_TOKENS, OUTPUT_TOKENS))

    @property
    def share_used(self):
        """The shortest time in which the limit lets a request follow the one that is a whole number
        of limits before it, over the time that it took. Averaged over the first limit's requests.
        """
        size, arrivals = self.allowed, self.arrivals
        rounds = [(len(arrivals) - 1 - first) // size for first in range(size)]
        took = sum(arrivals[first + n * size] - arrivals[first] for first, n in enumerate(rounds))
        return sum(rounds) * self.window / took


def one_session_on_each_runner(api, agent):
    """A tree runs on one runner, so the children are split among three trees."""
    runners = [each["runner_id"] for each in ok(api.get("/v1/runners"))["data"]]
    assert len(runners) == RUNNERS
    sessions = [api.start(agent.file) for _ in runners]
    for session, runner_id in zip(sessions, runners, strict=True):
        ok(session.patch(runner_id=runner_id))
    return sessions


def measure(api, model, children, provider):
    name = add_provider(api, model, **{provider.kind: provider.limit})
    executor = through(name, extra={"max_tokens": OUTPUT_TOKENS})
    worker = Actor(model, "worker", executor=executor).always(provider)
    lead = Actor(model, "lead", tools={"worker": worker})
    for index in range(RUNNERS):
        lead.says(calls(*(send("worker", "Dig.") for _ in range(index, children, RUNNERS))))
    teams, began = one_session_on_each_runner(api, lead), time.monotonic()
    for team in teams:
        team.send("Go.")
        until(lambda team=team: team.get("/child_sessions", limit=1)["data"])
    for team in teams:
        while team.get(include_items=False)["status"] == "running":
            time.sleep(1)
    seconds = time.monotonic() - began
    done = [row for team in teams for row in team.child_rows() if row["outcome"] == "completed"]
    assert len(done) == children
    assert len({team.get()["runner_id"] for team in teams}) == RUNNERS
    print(
        f"{provider.kind} {provider.limit:,}: {children} children on {RUNNERS} runners in "
        f"{seconds:.0f} s, {provider.share_used:.1%} of the limit used, "
        f"{provider.refused} answers of 429",
        flush=True,
    )
    return provider.share_used >= 0.9 and not provider.refused


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--children", type=int, default=500)
    parser.add_argument("--limit", choices=list(LIMITS), help="default: each in turn")
    parser.add_argument("--mode", choices=["redis", "postgres"], default="postgres")
    given = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        ScriptedModel() as model,
        closing(Server(Path(folder), given.mode)) as server,
        server.start().api() as api,
    ):
        for _ in range(RUNNERS - 1):
            server.add_runner()
        passed = []
        for kind in [given.limit] if given.limit else LIMITS:
            limit, seconds = LIMITS[kind]
            scaled = limit if kind == "max_concurrency" else limit * given.children // 500
            passed.append(
                measure(api, model, given.children, StrictProvider(kind, scaled, seconds))
            )
    raise SystemExit(0 if all(passed) else "A limit was passed, or under 90% of it was used.")


if __name__ == "__main__":
    main()

"""What a shell call costs, from the model's side: `pytest -s tests/bench/shell_call.py`."""

import statistics
from itertools import pairwise

from tests.support.model import call
from tests.support.using import WRITABLE, shell, use

CALLS, ROUNDS = 10, 15
CASES = {
    "a tool that does nothing": (WRITABLE, lambda: call("sys_read_inbox")),
    "`true` without a sandbox": ({"sandbox": {"type": "none"}}, lambda: shell("true")),
    "`true` in the sandbox": (WRITABLE, lambda: shell("true")),
    "`true` with write_paths: [out]": (
        {"sandbox": {"write_paths": ["out"]}},
        lambda: shell("true"),
    ),
}


def test_time_from_one_model_request_to_the_next(api, actor):
    steps = {name: [] for name in CASES}
    for _ in range(ROUNDS):
        for name, (os_env, made) in CASES.items():
            agent = actor(os_env=os_env)
            outputs = use(api.start(agent.file), agent, *(made() for _ in range(CALLS)))
            assert "rror" not in str(outputs)
            times = [request.at for request in agent.requests]
            steps[name] += [after - before for before, after in pairwise(times)]
    for name, seconds in steps.items():
        print(f"\n{name}: median {statistics.median(seconds) * 1000:.1f} ms", end="")

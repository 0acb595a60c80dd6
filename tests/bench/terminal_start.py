"""How long the remote commands take: `pytest -s tests/bench/terminal_start.py`."""

import statistics
import time

from tests.support.terminal import Laptop


def test_time_from_start_to_exit(own_server, actor, tmp_path):
    server = own_server(flags=()).start()
    laptop, api = Laptop(tmp_path, server.url, server.token), server.api()
    for _ in range(20):
        api.start(actor().file)
    for command in ("--help", "sessions"):
        seconds = []
        for _ in range(15):
            start = time.perf_counter()
            assert laptop.run(command).returncode == 0
            seconds.append(time.perf_counter() - start)
        print(f"\n{command}: median {statistics.median(seconds):.3f} s, max {max(seconds):.3f} s")

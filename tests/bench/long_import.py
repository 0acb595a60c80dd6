"""Memory and CPU time of long imports: `pytest -s tests/bench/long_import.py`."""

import pytest

from tests.support.transcripts import cost_of_import


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("output_bytes", [4000, 5_000_000])
def test_cost_by_size(own_server, output_bytes):
    server = own_server()
    cost_of_import(server, 0.001)
    seconds, mebibytes = cost_of_import(server, 0.002)
    print(f"\nOutputs of {output_bytes} characters; a tiny import takes {mebibytes:.0f} MiB")
    for size in (50, 100, 200):
        time, memory = cost_of_import(server, size, output_bytes)
        print(f"{size} MB: {time - seconds:.1f} s of CPU and {memory - mebibytes:.0f} MiB more")

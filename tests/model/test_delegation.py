"""Counts how many delegation jobs a real model of 1.7 billion parameters completes."""

import os

import pytest

from tests.model import jobs

AT_LEAST = 8  # As many as the guide reports.


@pytest.mark.timeout(7200)
def test_a_small_model_delegates(own_server, larger_llama_url, capsys):
    """To compare, set OMNIGENT_TEST_TOOLSET=default, or OMNIGENT_TEST_SOURCE to a checkout."""
    toolset = os.environ.get("OMNIGENT_TEST_TOOLSET", "minimal")
    server = own_server()
    server.source = os.environ.get("OMNIGENT_TEST_SOURCE", server.source)
    results = []
    with server.start().api() as api, capsys.disabled():
        for name, job in jobs.JOBS.items():
            result = jobs.run(job, api, larger_llama_url, None if toolset == "default" else toolset)
            print(f"\n{name}: {result.problem or 'passed'}, {result.tokens} tokens", end="")
            results.append(result)
        passed = sum(result.problem is None for result in results)
        print(f"\n{passed} of {len(results)}, {sum(result.tokens for result in results)} tokens")
    assert passed >= AT_LEAST

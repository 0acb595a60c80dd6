import threading
import time

import pytest

from omnigent.core.threads import ShrinkingPool
from tests.support.waiting import until


def alive():
    return sum(thread.name == "shrinking" for thread in threading.enumerate())


def test_a_pool_grows_to_its_limit_loses_no_job_and_shrinks_to_nothing(settings):
    settings.IDLE_SECONDS = 0.001
    pool, gate = ShrinkingPool(3, "shrinking"), threading.Event()
    held = [pool.submit(gate.wait) for _ in range(10)]
    assert alive() == 3
    gate.set()
    assert all(future.result(60) for future in held)
    for number in range(200):  # Each comes about when a thread is retiring.
        time.sleep(0.001)
        assert pool.submit(abs, -number).result(60) == number
    with pytest.raises(ZeroDivisionError):
        pool.submit(divmod, 1, 0).result(60)
    until(lambda: alive() == 0)

"""Waiting on a condition."""

import time

TIMEOUT = 60


def until(condition, what="the condition", timeout=TIMEOUT):
    """The first true value that `condition` gives."""
    deadline, pause = time.monotonic() + timeout, 0.01
    while not (value := condition()):
        assert time.monotonic() < deadline, (
            f"Gave up waiting for {what() if callable(what) else what}"
        )
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return value

"""Waiting on a condition instead of on the clock."""

import time


def until(condition, what=None, *, timeout=60):
    """Return the condition's first truthy value, or fail saying what never happened."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Waited {timeout} s for {what or condition}")
        time.sleep(0.02)
    return value

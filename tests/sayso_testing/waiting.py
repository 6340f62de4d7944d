"""Waiting on a condition instead of on the clock."""

import time


def until(condition, what=None, *, timeout=60):
    """Return the condition's first truthy value, or fail saying what never happened."""
    started = time.monotonic()
    while True:
        used = time.thread_time()
        if value := condition():
            return value
        if (waited := time.monotonic() - started) > timeout:
            raise AssertionError(f"Waited {timeout} s for {what or condition}")
        # Looking takes the processor from what is awaited, so a long wait or a costly look comes less often.
        cost = time.thread_time() - used
        time.sleep(min(0.01 + waited / 10 + 5 * cost, 0.1))

"""Limits on the processor time of work whose cost a model, a tool or a person controls.

    with cpu.limit(2):
        for item in items:
            cpu.check()

The time is the thread's own, so a busy machine refuses nothing that a quiet one accepts.
"""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_FIRST_TURN = 0.005
"""Ordinary work is done by then, and so never pauses."""
_TURN = 0.0002


class Overrun(Exception):
    """The work has used up its processor time."""


class _Clock(threading.local):
    deadline = math.inf
    turn_ends = math.inf


_clock = _Clock()


@contextmanager
def limit(seconds: float) -> Iterator[None]:
    """Inside another limit, the earlier of the two holds."""
    outer, now = (_clock.deadline, _clock.turn_ends), time.thread_time()
    _clock.deadline, _clock.turn_ends = min(outer[0], now + seconds), min(outer[1], now + _FIRST_TURN)
    try:
        yield
    finally:
        _clock.deadline, _clock.turn_ends = outer


def check() -> None:
    """Raises Overrun if the limit has passed. Call it at each step of the work."""
    if (now := time.thread_time()) > _clock.deadline:
        raise Overrun
    if now > _clock.turn_ends:
        # Otherwise every other thread would wait 5 ms for Python's lock after each statement or socket call.
        time.sleep(1e-6)
        _clock.turn_ends = time.thread_time() + _TURN

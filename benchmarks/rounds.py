"""Interleaved timing, so that a slow minute on the machine falls on everyone alike."""

import random
import statistics
import time
from collections.abc import Callable, Hashable, Mapping
from typing import TypeVar

Key = TypeVar("Key", bound=Hashable)

PAUSE_SECONDS = 0.03
"""Lets the last trial's processes fall idle."""


def medians(trials: Mapping[Key, Callable[[], float]], rounds: int) -> dict[Key, float]:
    """Each round runs every trial once, in a new order. An extra first round warms up and is dropped."""
    samples: dict[Key, list[float]] = {key: [] for key in trials}
    order = random.Random(0)
    for _ in range(1 + rounds):
        for key in order.sample(list(trials), len(trials)):
            time.sleep(PAUSE_SECONDS)
            samples[key].append(trials[key]())
    return {key: statistics.median(values[1:]) for key, values in samples.items()}

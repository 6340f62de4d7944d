"""Doing independent work side by side: a list's calls, its facts and its dry runs."""

from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from typing import Generic, TypeVar

from sayso.base import background

Item = TypeVar("Item")
Result = TypeVar("Result")

LINGER_SECONDS = 0.002
"""How long finished work waits for its neighbours, so that one commit records them all."""


class Lanes(Generic[Item, Result]):
    """One thread starts work in them and collects it."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._running: dict[Future[Result], Item] = {}

    @property
    def busy(self) -> list[Item]:
        """In the order in which they began."""
        return list(self._running.values())

    @property
    def free(self) -> int:
        return self._width - len(self._running)

    def start(self, item: Item, work: Callable[[], Result]) -> None:
        future: Future[Result] = Future()

        def run() -> None:
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)

        background.start_in_thread(run)
        self._running[future] = item

    def collect(self) -> list[tuple[Item, Future[Result]]]:
        """Wait until some of the work has ended, and free its lanes."""
        wait(self._running, return_when=FIRST_COMPLETED)
        done = wait(self._running, LINGER_SECONDS).done
        return [(self._running.pop(future), future) for future in list(self._running) if future in done]


def for_each(items: Iterable[Item], work: Callable[[Item], None], width: int) -> None:
    """If the work raises, no more is begun, and the error is raised once the rest has ended."""
    lanes: Lanes[Item, None] = Lanes(width)
    try:
        for item in items:
            lanes.start(item, partial(work, item))
            if not lanes.free:
                _raise_any(lanes.collect())
        while lanes.busy:
            _raise_any(lanes.collect())
    finally:
        while lanes.busy:
            lanes.collect()


def _raise_any(ended: list[tuple[Item, Future[None]]]) -> None:
    for _, future in ended:
        future.result()

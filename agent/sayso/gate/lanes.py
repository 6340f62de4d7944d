"""Doing independent work side by side: a list's calls, its facts and its dry runs."""

import threading
from collections import deque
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
    """Runs up to `width` pieces of work at once. Only one thread may start and collect them."""

    def __init__(self, width: int) -> None:
        self._width = width
        self.queue_length = 0
        """How much more work may be started, which then waits for a lane."""
        self._running: dict[Future[Result], Item] = {}
        self._lock = threading.Lock()
        self._lanes_at_work = 0
        self._queue: deque[tuple[Future[Result], Callable[[], Result]]] = deque()

    @property
    def busy(self) -> list[Item]:
        """In the order in which they began."""
        return list(self._running.values())

    @property
    def free(self) -> int:
        return max(0, self._width + self.queue_length - len(self._running))

    def start(self, item: Item, work: Callable[[], Result]) -> None:
        future: Future[Result] = Future()
        self._running[future] = item
        with self._lock:
            if self._lanes_at_work == self._width:
                self._queue.append((future, work))
                return
            self._lanes_at_work += 1
        background.start_in_thread(partial(self._serve, future, work))

    def _serve(self, future: Future[Result], work: Callable[[], Result]) -> None:
        while True:
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)
            with self._lock:
                if not self._queue:
                    self._lanes_at_work -= 1
                    return
                future, work = self._queue.popleft()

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

"""Sharing one worker's threads between people, and between working and waiting."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sayso.ledger.lease import Lease


class Capacity:
    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._lock = threading.Lock()
        self._seated: Counter[str] = Counter()
        """By requester, the threads in use."""
        self._held: set[Lease] = set()
        self._warm: set[Lease] = set()
        """The held leases whose scripts are only waiting."""
        self._turned_away: set[str] = set()
        self.stopping = threading.Event()

    @contextmanager
    def seat(self, requester: str, *, resuming: bool) -> Iterator[bool]:
        """Whether the person may have this thread: half of them for new runs, and never the last one."""
        seated = self._take_seat(requester, max(1, self._threads - 1 if resuming else self._threads // 2))
        if self.crowded:
            self.ring_all()
        try:
            yield seated
        finally:
            if seated:
                with self._lock:
                    self._seated -= Counter([requester])

    def _take_seat(self, requester: str, share: int) -> bool:
        with self._lock:
            working = self._seated[requester] - sum(lease.requester == requester for lease in self._warm)
            if working < share:
                self._seated[requester] += 1
            else:
                self._turned_away.add(requester)
            return working < share

    def call_back(self, requester: str, enqueue_next: Callable[[], bool]) -> None:
        """Offer the seat that a person has just left to the next of their runs that was turned away."""
        if requester in self._turned_away:
            self._turned_away.discard(requester)  # First, so that one turned away meanwhile is remembered.
            if enqueue_next():
                self._turned_away.add(requester)

    @contextmanager
    def holding(self, lease: Lease) -> Iterator[None]:
        self._held.add(lease)
        try:
            yield
        finally:
            self._held.discard(lease)

    @contextmanager
    def warm_place(self, lease: Lease) -> Iterator[bool]:
        """Whether a script may keep its thread while it waits."""
        with self._lock:
            if kept := len(self._warm) < self._threads // 2:
                self._warm.add(lease)
        try:
            yield kept
        finally:
            with self._lock:
                self._warm.discard(lease)

    @property
    def crowded(self) -> bool:
        """No thread is free, so those that only wait should make room."""
        with self._lock:
            return self._seated.total() >= self._threads

    def held(self, run_id: str | None = None) -> list[Lease]:
        return [lease for lease in self._held.copy() if run_id in (None, lease.run_id)]

    def ring_all(self) -> None:
        for lease in self.held():
            lease.bell.set()

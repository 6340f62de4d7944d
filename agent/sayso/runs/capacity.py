"""Sharing one worker's threads between people, and between working and waiting."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from sayso.gate.lease import Lease


class Capacity:
    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._lock = threading.Lock()
        self._seated: Counter[str] = Counter()
        self._waiting: dict[str, Lease] = {}
        self._turned_away: set[str] = set()
        self.leases: dict[str, Lease] = {}
        """By token."""
        self.stopping = threading.Event()

    @contextmanager
    def seat(self, requester: str, *, resuming: bool) -> Iterator[bool]:
        """Whether the person may have this thread: half of them for new runs, and never the last one."""
        share = max(1, self._threads - 1 if resuming else self._threads // 2)
        with self._lock:
            waiting = sum(lease.requester == requester for lease in self._waiting.values())
            if seated := self._seated[requester] - waiting < share:
                self._seated[requester] += 1
            else:
                self._turned_away.add(requester)
        if self.crowded:
            self.ring_all()
        try:
            yield seated
        finally:
            with self._lock:
                self._seated -= Counter({requester: int(seated)})

    def owes_a_seat(self, requester: str) -> bool:
        """Whether one of this person's runs has been turned away."""
        return requester in self._turned_away

    def settle_with(self, requester: str) -> None:
        self._turned_away.discard(requester)

    @contextmanager
    def warm_place(self, lease: Lease) -> Iterator[bool]:
        """Whether a script may keep its thread while it waits."""
        with self._lock:
            if len(self._waiting) < self._threads // 2:
                self._waiting[lease.token] = lease
        try:
            yield lease.token in self._waiting
        finally:
            with self._lock:
                self._waiting.pop(lease.token, None)

    @property
    def crowded(self) -> bool:
        """No thread is free, so those that only wait should make room."""
        with self._lock:
            return self._seated.total() >= self._threads

    def held(self, run_id: str | None = None) -> list[Lease]:
        return [lease for lease in self.leases.copy().values() if run_id in (None, lease.run_id)]

    def ring_all(self) -> None:
        for lease in self.held():
            lease.bell.set()

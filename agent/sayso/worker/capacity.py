"""Sharing one worker between people, and between working and waiting.

`worker.threads` runs work at once. A run that waits for the model is not working, so others start beside it.
They also start beside a long list, which then waits between two of its calls until a thread is free.
One person's runs leave a thread for other people, and their lists wait in the same way to keep to that.
If the worker is full of such lists, one parks, so that there is always room for the next run.
"""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sayso.base import background
from sayso.ledger.lease import Lease
from sayso.runs.waiting import Park
from sayso.store.states import RunState
from sayso.store.tables import Run
from sayso.worker.claiming import is_last_try

RUNS_PER_THREAD = 2
"""No new run starts in a worker that has this many for each thread, which bounds its model calls."""
LONG_LIST = 3
"""A run gives way to others once it has come to this many calls in a row."""
LIST_PAUSE = 5.0
"""For how long a list parks to make room."""


class Capacity:
    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._threads_each = max(1, threads - 1)
        self._changed = threading.Condition()
        self._jobs = 0
        self._seated: Counter[str] = Counter()
        """By requester, the runs in this worker."""
        self._leases: set[Lease] = set()
        self._warm: set[Lease] = set()
        """The leases whose scripts are only waiting."""
        self._standing_by: set[Lease] = set()
        """The leases of runs that wait for the model, or for a short time to pass."""
        self._calls: Counter[Lease] = Counter()
        """How many calls each run has come to since it was claimed, or last waited for people."""
        self._giving_way: set[Lease] = set()
        self._parking: set[Lease] = set()
        """The lists that are leaving to make room. They count as giving way until they have left."""
        self._parked: deque[str] = deque(maxlen=1000)
        """The ids of the latest such runs. When one returns, it is known for a long list at once."""
        self._suspect: Run | None = None
        """The run that is on its last try. Only one may be, so that its crash fails no other for good."""
        self._turned_away: dict[str, None] = {}
        """The requesters whose runs found no seat, in order."""
        self.stopping = threading.Event()

    def start(self, job: Callable[[], None]) -> None:
        """Start the job on a thread, and return when there is room for another."""

        def counted() -> None:
            try:
                job()
            finally:
                with self._changed:
                    self._jobs -= 1
                    self._changed.notify_all()

        with self._changed:
            background.start_in_thread(counted)
            self._jobs += 1
            self._changed.wait_for(self._has_room_for_job)

    @property
    def _at_work(self) -> int:
        return self._jobs - len(self._standing_by) - len(self._giving_way)

    @property
    def _lists(self) -> set[Lease]:
        return {lease for lease, calls in self._calls.items() if calls >= LONG_LIST}

    def _spare_threads(self, requester: str) -> int:
        """How many more runs of this person's could work now. It is negative if too many do."""
        theirs = self._count(requester, self._warm | self._standing_by | self._giving_way)
        return min(self._threads - self._at_work, self._threads_each - theirs)

    def _has_room_for_job(self) -> bool:
        active = self._jobs - len(self._standing_by)
        lists = len(self._lists - self._standing_by)
        return active - lists < self._threads and active < RUNS_PER_THREAD * self._threads

    def should_give_way(self, lease: Lease) -> bool:
        """Ask before each call. True if the run is a long list, and another has started in its place."""
        with self._changed:
            self._calls[lease] += 1
            if self._calls[lease] == LONG_LIST:
                self._changed.notify_all()
            return self._calls[lease] >= LONG_LIST and self._spare_threads(lease.requester) < 0

    def give_way(self, lease: Lease) -> None:
        """Wait until a thread is free, or the run must stop. Raises Park if the worker is full."""
        with self._changed:
            self._giving_way.add(lease)
            while self._spare_threads(lease.requester) <= 0 and not lease.lost and not self.stopping.is_set():
                if self._jobs - len(self._standing_by | self._parking) >= RUNS_PER_THREAD * self._threads:
                    self._parking.add(lease)
                    self._parked.append(lease.run_id)
                    raise Park(time.time() + LIST_PAUSE)
                self._changed.wait(0.1)
            self._giving_way.discard(lease)

    def wait_for_jobs(self, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._jobs, seconds)

    @contextmanager
    def seat(self, run: Run) -> Iterator[bool]:
        """Whether this worker may take the run now."""
        with self._changed:
            if seated := self._has_seat_for(run):
                self._seated[run.requester] += 1
                self._suspect = run if is_last_try(run) else self._suspect
            else:
                self._turned_away[run.requester] = None
        if self.crowded:
            self.ring_all()
        try:
            yield seated
        finally:
            if seated:
                with self._changed:
                    self._seated -= Counter([run.requester])
                    self._suspect = None if self._suspect is run else self._suspect

    def _has_seat_for(self, run: Run) -> bool:
        if self._suspect and is_last_try(run):
            return False
        if run.state == RunState.QUEUED or run.stalled_since:
            return self._has_room_to_start(run.requester)
        if run.id in self._parked:  # It would only give way, and park again.
            return self._count(run.requester, self._warm | self._standing_by) < self._threads_each
        # It may have an approved write to make. Model calls do not count against it, and lists give way.
        return self._count(run.requester, self._warm | self._standing_by | self._lists) < self._threads_each

    def _has_room_to_start(self, requester: str) -> bool:
        full = self._seated.total() >= RUNS_PER_THREAD * self._threads
        return not full and self._count(requester, self._warm) < max(1, self._threads // 2)

    def _count(self, requester: str, without: set[Lease]) -> int:
        """The person's runs in this worker, apart from those."""
        return self._seated[requester] - sum(lease.requester == requester for lease in without)

    def call_back(self, requester: str, enqueue_next: Callable[[str], bool]) -> None:
        """When a run leaves, queue the next run of whoever has waited longest, and then of its requester."""
        with self._changed:
            others = [
                each for each in self._turned_away if each != requester and self._has_room_to_start(each)
            ]
            called = [each for each in (*others[:1], requester) if each in self._turned_away]
            for each in called:
                del self._turned_away[each]  # First, so that one turned away meanwhile is remembered.
        for each in filter(enqueue_next, called):
            with self._changed:
                self._turned_away[each] = None

    @contextmanager
    def working_on(self, lease: Lease) -> Iterator[None]:
        self._leases.add(lease)
        with self._changed:
            if lease.run_id in self._parked:
                self._parked.remove(lease.run_id)
                self._calls[lease] = LONG_LIST
                self._changed.notify_all()
        try:
            yield
        finally:
            self._leases.discard(lease)
            with self._changed:
                del self._calls[lease]
                self._giving_way.discard(lease)
                self._parking.discard(lease)

    @contextmanager
    def warm_place(self, lease: Lease) -> Iterator[bool]:
        """Whether a script may keep its thread while it waits."""
        with self._changed:
            del self._calls[lease]
            if kept := len(self._warm) < self._threads // 2:
                self._warm.add(lease)
        try:
            yield kept
        finally:
            with self._changed:
                self._warm.discard(lease)

    @contextmanager
    def standing_by(self, lease: Lease) -> Iterator[None]:
        with self._changed:
            self._standing_by.add(lease)
            self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                self._standing_by.discard(lease)

    @property
    def crowded(self) -> bool:
        """There is no room for another run, so scripts that only wait should make some."""
        with self._changed:
            seated = self._seated.total()
            return (
                seated - len(self._standing_by) >= self._threads or seated >= RUNS_PER_THREAD * self._threads
            )

    def leases(self, run_id: str | None = None) -> list[Lease]:
        return [lease for lease in self._leases.copy() if run_id in (None, lease.run_id)]

    def ring_all(self) -> None:
        for lease in self.leases():
            lease.bell.set()

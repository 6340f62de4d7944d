"""A worker's hold on one run, which fences everything that the worker begins."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

from sayso.ledger.ledger import Ledger, open_ledger
from sayso.store.database import Database
from sayso.store.tables import Run


class LeaseLost(Exception):
    """The run was cancelled, or another worker has taken it over."""


class Lease:
    def __init__(self, db: Database, run_id: str, requester: str, token: str) -> None:
        self.db = db
        self.run_id = run_id
        self.requester = requester
        self.token = token
        self.bell = threading.Event()
        """Rung when the run may have something to act on."""
        self.lost = False
        self._on_loss: list[Callable[[], object]] = []

    @cached_property
    def origin(self) -> tuple[str, str]:
        """The channel that the task was asked in, and its caller. Neither ever changes."""
        with self.db.read() as tx:
            run = tx.get(Run, self.run_id)
        return run.origin_channel, run.caller or ""

    @contextmanager
    def ledger(self) -> Iterator[Ledger]:
        with open_ledger(self.db, self.run_id) as ledger:
            if ledger.run.lease != self.token:
                raise LeaseLost
            yield ledger

    def lose(self) -> None:
        """Stop the holder sooner than its next transaction would."""
        self.lost = True
        self.bell.set()
        for stop in self._on_loss.copy():
            stop()

    @contextmanager
    def stopping_on_loss(self, stop: Callable[[], object]) -> Iterator[None]:
        self._on_loss.append(stop)
        try:
            if self.lost:
                stop()
            yield
        finally:
            self._on_loss.remove(stop)
